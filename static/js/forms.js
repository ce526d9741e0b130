// The rewind picker works in local time, and empty fields stay out of the address.
const picker = document.querySelector("#rewind input[type=datetime-local]");
const shown = new Date(picker.dataset.at);
picker.value = new Date(shown - shown.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
picker.form.addEventListener("formdata", ({ formData }) => formData.set("at", new Date(picker.value).toISOString()));

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
