// Confirmations, a guard against double submission, and the copy and print buttons.

const RESUBMIT_DELAY_MS = 4000; // a download leaves the page in place, so the guard must expire

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || form.id === "recorder") return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), RESUBMIT_DELAY_MS);
});

document.addEventListener("click", async ({ target }) => {
  if ("print" in target.dataset) print();
  if (target.dataset.copy) {
    const input = document.getElementById(target.dataset.copy);
    input.select();
    await navigator.clipboard.writeText(input.value);
    target.textContent = "Copied";
  }
});

// "Every door" and the single doors exclude each other.
document.addEventListener("change", ({ target }) => {
  const fieldset = target.closest("[data-exclusive]");
  if (!fieldset || !target.checked) return;
  for (const checkbox of fieldset.elements) {
    if (checkbox !== target && [checkbox.value, target.value].includes(fieldset.dataset.exclusive)) {
      checkbox.checked = false;
    }
  }
});
