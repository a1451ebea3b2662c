# Runs at delivery, before the user's own script.
require ["fileinto", "mailbox"];

# The whole value must match: a search for "yes" would also find it in "BAYES_00".
if header :is "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}
