// What every form does: it takes times as local, is sent once, and keeps empty fields out of the address.
const TIME_FIELDS = "input[type=datetime-local]";
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
// After this, a form whose sending was stopped can be sent again.
const SENDING_MILLISECONDS = 30000;

for (const field of document.querySelectorAll(`${TIME_FIELDS}[data-at]`)) {
  const shown = new Date(field.dataset.at);
  field.value = new Date(shown - shown.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}
for (const zone of document.querySelectorAll("[data-time-zone]")) {
  zone.textContent = `your local time (${ZONE})`;
}
for (const field of document.querySelectorAll("input[data-own-zone]")) field.value ||= ZONE;

// The usual two hours would end a repeating silence before it repeats.
document.querySelector("details.repeat")?.addEventListener("change", ({ target: { form } }) => {
  const [once, repeating] = ["2h", "90d"];
  const [from, to] = form.querySelector("[name=days]:checked") ? [once, repeating] : [repeating, once];
  if (form.elements.duration.value === from) form.elements.duration.value = to;
});

// The dates in a form that has a `time_zone` are the reader's own, also in an address that was typed without one.
if (document.querySelector("input[name=time_zone][value=''] ~ * input[type=date]:not([value=''])")) {
  const address = new URL(location);
  address.searchParams.set("time_zone", ZONE);
  location.replace(address);
}

document.addEventListener("formdata", ({ target, formData }) => {
  if (formData.has("time_zone")) formData.set("time_zone", ZONE);
  for (const field of target.querySelectorAll(TIME_FIELDS)) {
    if (field.value) formData.set(field.name, new Date(field.value).toISOString());
  }
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// The server does a repeated form only once too. But the browser would drop the first answer, which may show a token.
const sending = new Set();
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (sending.has(form)) return event.preventDefault();
  sending.add(form);
  setTimeout(() => sending.delete(form), SENDING_MILLISECONDS);
});
addEventListener("pageshow", () => sending.clear());

// The second half of a double click can land on the next page, where another button has taken that place.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
