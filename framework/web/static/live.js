// Keeps the page fresh, and signs its requests. The server renders everything; this only patches it in.

const REFRESH_MS = 1000;
const PATIENCE_MS = 10000;
const notice = document.getElementById("notice");
let timer;
let latest = 0;

// Out of the address bar, and so of bookmarks and screenshots. Unlike a cookie, storage is for this port only.
const given = new URLSearchParams(location.search).get("token");
if (given && !document.querySelector("[data-status='401']")) localStorage.setItem("token", given);
if (given) history.replaceState(null, "", location.pathname);

function ask(path, method = "GET") {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token") ?? ""}` };
  return fetch(path, { method, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
}

// Changes only what differs, so that selections, tooltips and scroll positions survive.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || shown.id !== fresh.id) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) return void (shown.nodeValue = fresh.nodeValue);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((node, index) => (old[index] ? patch(old[index], node) : shown.append(node)));
  old.slice(next.length).forEach((node) => node.remove());
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const page = await ask(location.pathname)
    .then((response) => (response.status < 500 ? response.text() : null))
    .catch(() => null);
  if (turn !== latest) return;
  notice.textContent = page ? "" : "No master answers here. Still trying; mapreduce status gives the present address.";
  if (page) {
    const fresh = new DOMParser().parseFromString(page, "text/html");
    document.title = fresh.title;
    for (const part of ["nav", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
  }
  if (!page || !document.querySelector("[data-settled]")) {
    timer = setTimeout(refresh, document.hidden ? 10 * REFRESH_MS : REFRESH_MS);
  }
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
    history.pushState(null, "", link.href);
    refresh().then(() => scrollTo(0, 0));
  }
});
addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
