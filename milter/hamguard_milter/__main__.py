from hamguard_milter.cli import main

main()
