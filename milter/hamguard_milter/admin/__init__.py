"""What an administrator can see and do, whether by command, console or API."""
