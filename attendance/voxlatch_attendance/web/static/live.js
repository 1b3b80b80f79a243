// Keeps the parts of a page that are marked data-live up to date, by fetching the page again.

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 6000;
const NO_RESPONSE_MESSAGE = "The server is not answering.";
const FOCUSABLE = "a[href], button";
const TAP_GUARD_MS = 1000;
const staleBanner = document.getElementById("stale");
let lastUpdateMs = Date.now();
let timer;

// Identifies a control across updates, by its row, its link target and its text.
function getControlKey(control) {
  return [control.closest("[id]").id, control.getAttribute("href"), control.textContent].join("\n");
}

function getButtonLayout() {
  const buttons = [...document.querySelectorAll(".problem button")];
  return buttons.map((button) => `${button.form.action} ${button.getBoundingClientRect().top + scrollY}`).join();
}

function formatAge(ageMs) {
  const units = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000], ["second", 1000]];
  const [unit, unitMs] = units.find(([, length]) => ageMs >= length) ?? units.at(-1);
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(ageMs / unitMs), unit);
}

function showStaleBanner(cause) {
  const [alert, age] = staleBanner.children;
  if (alert.textContent !== cause) alert.textContent = cause; // a screen reader announces each change
  age.textContent = `This page was last updated ${formatAge(Date.now() - lastUpdateMs)}.`;
  staleBanner.hidden = false;
}

function applyPage(fresh) {
  const layout = getButtonLayout();
  for (const part of document.querySelectorAll("[data-live]")) updateRegion(part, fresh.getElementById(part.id));
  // A tap that was aimed at one problem must not acknowledge another that has just moved there.
  if (layout && layout !== getButtonLayout()) {
    document.querySelector("main").animate({ pointerEvents: ["none", "none"] }, TAP_GUARD_MS);
  }
  document.title = fresh.title;
  lastUpdateMs = Date.now();
  staleBanner.hidden = true;
}

function updateRegion(part, fresh) {
  if (!fresh || fresh.isEqualNode(part)) return;
  const hadFocus = part !== document.activeElement && part.contains(document.activeElement);
  const focusedKey = hadFocus && getControlKey(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  if (!hadFocus) return;
  const replacement = [...part.querySelectorAll(FOCUSABLE)].find((control) => getControlKey(control) === focusedKey);
  (replacement ?? part).focus({ preventScroll: true });
}

async function refreshPage() {
  try {
    // Built from parts, because fetch rejects a URL that contains credentials.
    const url = location.origin + location.pathname + location.search;
    const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    // After a 401, polling would exhaust the password rate limit. After a 404, the page shows an erased person.
    // A redirect means that the console's session has ended, or that the page has served its purpose.
    if ([401, 404].includes(response.status) || response.redirected) return location.reload();
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) applyPage(fresh);
    else showStaleBanner(fresh.querySelector(".notice p")?.textContent ?? NO_RESPONSE_MESSAGE);
  } catch {
    showStaleBanner(NO_RESPONSE_MESSAGE);
  }
  scheduleRefresh(INTERVAL_MS);
}

function scheduleRefresh(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refreshPage(), delayMs);
}

document.addEventListener("visibilitychange", () => scheduleRefresh(0));
scheduleRefresh(INTERVAL_MS);
