// What every page does: local times, copy buttons, menus and the search key.
const PARTS = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const thisYear = new Intl.DateTimeFormat(undefined, PARTS);
const otherYear = new Intl.DateTimeFormat(undefined, { ...PARTS, year: "numeric" });

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[data-local]")) {
    const moment = new Date(time.dateTime);
    time.textContent = (moment.getFullYear() === new Date().getFullYear() ? thisYear : otherYear).format(moment);
  }
}

async function copy(button) {
  const code = button.closest(".command").querySelector("code");
  getSelection().selectAllChildren(code);
  // The clipboard API exists only on HTTPS and on localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else document.execCommand("copy");
  const label = button.querySelector("span");
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = "Copy"), 1500);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu === except;
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (button) copy(button);
  closeMenus(event.target.closest("details.menu"));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
  const search = document.querySelector(".search input");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

showLocalTimes(document);

// On a phone the navigation is one row that scrolls.
const current = document.querySelector(".sidebar [aria-current]");
if (current) current.closest(".nav").scrollLeft = current.offsetLeft - innerWidth / 3;
