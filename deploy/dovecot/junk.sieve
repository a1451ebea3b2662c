# Runs at delivery, before the user's own script.
require ["envelope", "fileinto", "mailbox", "subaddress", "variables"];

set "junk" "Junk";

# The whole value must match: a search for "yes" would also find it in "BAYES_00".
# When a message is spam for only some of its recipients, the milter sends theirs to user+Junk.
if anyof (header :is "X-Spam-Flag" "YES", envelope :detail :comparator "i;octet" "to" "Junk") {
  # The namespace may have a prefix.
  if allof (not mailboxexists "${junk}", mailboxexists "INBOX.${junk}") {
    set "junk" "INBOX.${junk}";
  }
  fileinto :create "${junk}";
  stop;
}

# Good bulk mail, for users who have it filed. If only some of its recipients do, theirs goes to user+Bulk.
if header :matches "X-Hamguard" "*; bulk=*; filed=*" {
  set "bulk" "${2}";
  if anyof (string :matches "${3}" "yes*", envelope :detail :comparator "i;octet" "to" "Bulk") {
    if string :matches "${junk}" "INBOX?*" {
      set "bulk" "INBOX${1}${bulk}";
    } elsif mailboxexists "INBOX.${junk}" {
      set "bulk" "INBOX.${bulk}";
    }
    fileinto :create "${bulk}";
    stop;
  }
}
