// What every signed-in page does.

import { canSign, deviceKey } from "./device-key.js";
import { keepCountInTitle } from "./inbox-title.js";
import { followSockets } from "./live.js";
import { keepTimesLocal } from "./times.js";

keepTimesLocal();
keepCountInTitle();
followSockets();

if ("mayEnrol" in document.body.dataset && canSign) {
  // A failure is not lost: signing tries again, and shows the reason where it matters.
  deviceKey().catch(() => {});
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

// While capturing, so that a form's own handler sees the answer.
document.addEventListener(
  "submit",
  (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  },
  { capture: true },
);

const account = document.querySelector(".account");
document.addEventListener("click", ({ target }) => {
  if (!account.contains(target)) account.open = false;
});
account.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  account.open = false;
  account.querySelector("summary").focus();
});
