// The form on the decision page: it checks the ballot, signs it, and says what came of that.

import { canSign, deviceKey, forgetDeviceKey, member } from "./device-key.js";
import { announce } from "./live.js";
import { post, Refusal } from "./requests.js";
import { signBallot } from "./signing.js";

const NO_WEBCRYPTO =
  "This browser cannot sign here, because it offers no WebCrypto or no storage for a key. " +
  "Open the console over HTTPS or on localhost, in a current browser.";

const form = document.getElementById("ballot");

function showRefusal(words, { signInAgain = false } = {}) {
  const refusal = document.getElementById("refusal");
  refusal.hidden = !words;
  refusal.querySelector("span").textContent = words;
  refusal.querySelector("a").hidden = !signInAgain;
}

function enableButtons(enabled) {
  for (const button of form.querySelectorAll("button")) button.disabled = !enabled;
}

// Drafts outlive a reload and a trip to the sign-in page, but not the tab.
const draftName = (field) => `draft ${member} ${form.action} ${field.name}`;

function keepDrafts() {
  for (const field of form.querySelectorAll("textarea")) {
    field.value ||= sessionStorage.getItem(draftName(field)) ?? "";
    field.addEventListener("input", () => sessionStorage.setItem(draftName(field), field.value));
  }
}

function dropDrafts() {
  for (const field of form.querySelectorAll("textarea")) {
    field.value = "";
    sessionStorage.removeItem(draftName(field));
  }
}

function readBallot(verdict) {
  const { reason, message, seen } = form.elements;
  if (seen && !seen.checked) {
    seen.focus();
    throw new Refusal("unacknowledged", "Read the customer's message first, and tick that you have.");
  }
  if (verdict === "reject" && !reason.value.trim()) {
    reason.focus();
    throw new Refusal("reason_needed", "A rejection needs a reason.");
  }
  return {
    verdict,
    reason: reason.value,
    message: verdict === "reject" && message ? message.value : "",
    seen: Number(seen?.value ?? 0),
  };
}

async function send(ballot) {
  const statement = JSON.parse(document.getElementById("statement").textContent);
  const key = await deviceKey();
  const signature = await signBallot(key.privateKey, member, statement, ballot);
  await post(form.action, { ...ballot, key: key.id, signature });
}

async function decide(verdict) {
  showRefusal("");
  enableButtons(false);
  try {
    await send(readBallot(verdict));
    dropDrafts();
  } catch (error) {
    const words = error instanceof Refusal ? error.message : `This browser could not sign: ${error.message}`;
    showRefusal(words, { signInAgain: ["sign_in_again", "bad_key"].includes(error.code) });
    if (error.code === "bad_key") await forgetDeviceKey();
  } finally {
    enableButtons(true);
    announce("session-advanced");
  }
}

if (form && !canSign) {
  showRefusal(NO_WEBCRYPTO);
} else if (form) {
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const button of form.querySelectorAll("button")) {
    button.addEventListener("click", () => decide(button.value));
  }
  enableButtons(true);
  keepDrafts();
}
