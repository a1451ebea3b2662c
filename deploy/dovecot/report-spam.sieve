# Runs when a user moves or copies a message into Junk.
require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

if environment :matches "imap.user" "*" {
  pipe :copy "hamguard-report" ["spam", "${1}"];
}
