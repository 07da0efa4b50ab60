// Keeps the page fresh, and sends the token with each request. The server renders everything; this only patches it in.

import { describeFocus } from "./charts.js";
import { patch } from "./patch.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 10000;
const CHART_MARGIN = 46;
const NO_MASTER = "No master answers here. Still trying. If one on another host has taken over, mapreduce status gives its address.";
const [nav, main, notice] = ["nav", "main", "#notice"].map((selector) => document.querySelector(selector));
let timer;
let latest = 0;
let shownPath; // undefined while `main` holds no page that the script has fetched

// The token moves from the address bar into storage, so that it stays out of bookmarks and screenshots.
// Unlike a cookie, storage is for this port only.
const given = new URLSearchParams(location.search).get("token");
if (given && !document.querySelector("[data-status='401']")) localStorage.setItem("token", given);
if (given) history.replaceState(null, "", location.pathname);

function ask(path, method = "GET") {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token") ?? ""}` };
  return fetch(path, { method, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  if (shownPath && shownPath !== location.pathname) main.setAttribute("aria-busy", "true");
  const page = await ask(`${location.pathname}?width=${main.clientWidth - CHART_MARGIN}`)
    .then((response) => (response.status < 500 ? response.text() : null))
    .catch(() => null);
  if (turn !== latest) return;
  notice.textContent = page ? "" : NO_MASTER;
  if (page) show(new DOMParser().parseFromString(page, "text/html"));
  else if (shownPath !== location.pathname) showNothing();
  if (!page || !main.hasAttribute("data-settled") || main.querySelector("[data-behind]")) {
    timer = setTimeout(refresh, document.hidden ? 10 * REFRESH_MS : REFRESH_MS);
  }
}

function show(fresh) {
  const isNew = shownPath !== location.pathname;
  const [focused, output] = [document.activeElement, !isNew && main.querySelector(".tail")];
  if (isNew && shownPath) main.replaceChildren();
  shownPath = location.pathname;
  document.title = fresh.title;
  patch(nav, fresh.querySelector("nav"));
  patch(main, fresh.querySelector("main"));
  if (!output) main.querySelector(".tail")?.scrollTo(0, 1e9);
  if (isNew) returnToPlace();
  else if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // Patching moved it.
  describeFocus();
}

// Empties the page, since the last one's content must not be shown under another's address.
function showNothing() {
  shownPath = undefined;
  document.title = "mapreduce";
  nav.querySelector("[aria-current]")?.removeAttribute("aria-current");
  main.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: "This page opens once a master answers." }));
  for (const name of main.getAttributeNames()) main.removeAttribute(name);
}

// The browser would restore the scroll position before the page has been fetched.
history.scrollRestoration = "manual";

function rememberPlace() {
  if (shownPath === location.pathname) history.replaceState({ y: scrollY, row: document.activeElement.closest("tr")?.id }, "");
}

function returnToPlace() {
  scrollTo(0, history.state?.y ?? 0);
  document.getElementById(history.state?.row)?.querySelector("a")?.focus({ preventScroll: true });
}

async function cancel(job) {
  if (!confirm(`Cancel job ${job}?`)) return;
  const response = await ask(`/api/jobs/${encodeURIComponent(job)}`, "DELETE").catch(() => null);
  if (!response?.ok) alert(response ? (await response.json()).error : "The master did not answer. Try again.");
  refresh();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (event.target.dataset.cancel) {
    cancel(event.target.dataset.cancel);
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    rememberPlace();
    if (link.pathname !== location.pathname) history.pushState(null, "", link.href);
    refresh();
  }
});
addEventListener("scrollend", rememberPlace);
addEventListener("popstate", refresh);
addEventListener("resize", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS / 5);
});
document.addEventListener("visibilitychange", refresh);
refresh();
