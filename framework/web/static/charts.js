// What a chart tells on hover, it also tells to the keyboard and to touch.

const readout = document.getElementById("readout");
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export function describeFocus() {
  readout.textContent = document.activeElement.querySelector(":scope > title")?.textContent ?? "";
}

// Tab stops only at the marked bars, since there may be thousands. The arrows reach them all.
document.addEventListener("keydown", (event) => {
  const chart = event.target.closest("svg");
  if (!chart || !STEPS[event.key] || event.altKey || event.metaKey) return;
  const bars = [...chart.querySelectorAll("[tabindex]")].sort((a, b) => a.getBBox().x - b.getBBox().x);
  bars[bars.indexOf(event.target) + STEPS[event.key]]?.focus();
  event.preventDefault();
});
// Safari gives no focus to what is tapped.
document.addEventListener("click", (event) => event.target.closest("svg [tabindex]")?.focus());
for (const type of ["focusin", "focusout"]) document.addEventListener(type, describeFocus);
