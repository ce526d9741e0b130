// Keeps a live page current. It changes only what differs, so scroll, focus, zoom and half-typed text all stay.
import { showLocalTimes } from "./page.js";

const INTERVAL = 15000;

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A script fills these.
  if (old.hasAttribute("data-drawn")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wantedIds.has(child.id)) child.remove();
  wanted.forEach((child, index) => {
    const here = old.childNodes[index];
    const same = child.id ? [...old.children].find((other) => other.id === child.id) : !here?.id && here;
    if (same !== here || !same) old.insertBefore(same || child, here ?? null);
    if (same) patch(same, child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

async function refresh() {
  if (document.hidden) return;
  const warning = document.getElementById("refresh-failed");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(INTERVAL) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    // An error page and the sign-in page have no such part.
    if (!fresh.getElementById("live")) throw new Error(`status ${response.status}`);
    if (fresh.querySelector(".chart") && !window.Plotly) return location.reload();
    showLocalTimes(fresh);
    for (const id of ["alerting", "live"]) patch(document.getElementById(id), fresh.getElementById(id));
    warning.querySelector("time").replaceWith(fresh.querySelector("#refresh-failed time"));
    document.title = fresh.title;
    warning.hidden = true;
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    warning.hidden = false;
  }
}

setInterval(refresh, INTERVAL);
document.addEventListener("visibilitychange", refresh);
