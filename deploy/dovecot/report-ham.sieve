# Runs when a user moves or copies a message out of Junk.
require ["copy", "environment", "imapsieve", "special-use", "variables", "vnd.dovecot.pipe"];

if environment :matches "imap.mailbox" "*" {
  set "folder" "${1}";
}

# Deleting spam, or sorting it into another junk folder, does not make it good mail.
if anyof (
  specialuse_exists "${folder}" "\\Trash",
  specialuse_exists "${folder}" "\\Junk",
  string :matches "${folder}" [
    "Trash", "Trash.*", "Trash/*", "INBOX?Trash", "Deleted Items", "Deleted Messages",
    "Junk.*", "Junk/*", "Junk E-mail", "Junk Email", "Spam"
  ]
) {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "hamguard-report" ["ham", "${1}"];
}
