// Single-key shortcuts. They never fire while someone types, and can be switched off.

const OFF = "single keys off";
const actions = new Map();

export function onKey(key, action) {
  actions.set(key, action);
}

export function offerHelp() {
  const help = document.getElementById("keys");
  const tick = document.getElementById("keys-on");
  tick.checked = !localStorage.getItem(OFF);
  tick.addEventListener("change", () => (tick.checked ? localStorage.removeItem(OFF) : localStorage.setItem(OFF, "1")));
  document.getElementById("show-keys").addEventListener("click", () => help.showModal());
  onKey("?", () => help.showModal());
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("textarea, select, input:not([type=checkbox])");
  // A key that is held down must not run on into the next request, or sign again.
  if (event.repeat && event.key === "Enter" && event.target.closest("button")) event.preventDefault();
  if (event.repeat || event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") document.activeElement.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || localStorage.getItem(OFF)) return;
  if (!actions.has(event.key)) return;
  event.preventDefault();
  actions.get(event.key)();
});
