// Keys, confirmations and progress. Every page also works without this.

addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, select, textarea");
  // A held key must not label one message after another.
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

async function follow(panel) {
  try {
    const response = await fetch(panel.dataset.progress);
    const run = response.redirected ? { busy: false } : await response.json();
    if (!run.busy) return location.reload();
    panel.querySelector("progress").value = run.progress;
    panel.querySelector("span").textContent = run.step;
  } catch {
    panel.querySelector("span").textContent = "no answer from the server";
  }
  setTimeout(follow, 1000, panel);
}

document.querySelectorAll("[data-progress]").forEach(follow);
