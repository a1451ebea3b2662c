# Runs at delivery, before the user's own script.
require ["envelope", "fileinto", "mailbox", "subaddress"];

# The whole value must match: a search for "yes" would also find it in "BAYES_00".
# When a message is spam for only some of its recipients, the milter sends theirs to user+Junk.
if anyof (header :is "X-Spam-Flag" "YES", envelope :detail :comparator "i;octet" "to" "Junk") {
  fileinto :create "Junk";
  stop;
}
