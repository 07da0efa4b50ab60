// Makes the page look like a fresh copy. Only what differs is changed, so that focus, selections and
// scroll positions survive.

export function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) return patchText(shown, fresh.nodeValue);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  if (shown.matches(".tail")) patchTail(shown, fresh);
  else patchChildren(shown, fresh);
}

function patchText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

// A child is the same if its id is. Those with no id are paired in order.
function patchChildren(shown, fresh) {
  const identity = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unpaired = Map.groupBy(shown.childNodes, identity);
  const children = [...fresh.childNodes].map((node) => {
    const old = unpaired.get(identity(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...unpaired.values()].flat()) node.remove();
  // Text is moved around elements where it can be, as an element that moves loses its scroll position.
  const elements = children.filter((node) => node.nodeType === Node.ELEMENT_NODE);
  elements.forEach((node, index) => shown.children[index] === node || shown.insertBefore(node, shown.children[index] ?? null));
  children.reduceRight((next, node) => {
    if (node.nodeType !== Node.ELEMENT_NODE && (node.parentNode !== shown || node.nextSibling !== next)) shown.insertBefore(node, next);
    return node;
  }, null);
}

// Output follows its end, unless someone is reading it. Then it may grow, but its start is not cut off.
function patchTail(shown, fresh) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(shown, true);
  const isRead = isSelected || shown.scrollHeight - shown.scrollTop - shown.clientHeight > 4;
  if (isRead && !fresh.textContent.startsWith(shown.textContent)) return void (shown.dataset.behind = "");
  patchChildren(shown, fresh);
  if (!isRead) shown.scrollTop = shown.scrollHeight;
}
