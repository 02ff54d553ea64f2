// Comforts only: every page and form works without this.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const zone = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" });
const two = (number) => String(number).padStart(2, "0");

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const clock = [moment.getHours(), moment.getMinutes(), moment.getSeconds()].map(two).join(":");
    const full = `${moment.getFullYear()}-${two(moment.getMonth() + 1)}-${two(moment.getDate())} ${clock}`;
    const zoned = `${full} ${zone.formatToParts(moment).at(-1).value}`;
    time.textContent = { full, zoned, clock, relative: fromNow(moment) }[time.dataset.form];
    time.title = moment.toString();
  }
}

function fromNow(moment) {
  const seconds = (moment - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size * 1.5) ?? ["second", 1];
  return relative.format(Math.round(seconds / size), unit);
}

function switchTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const root = document.documentElement;
  localStorage.theme = root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
}

function checkSize(input) {
  const isTooLarge = input.files[0]?.size > Number(input.dataset.most);
  input.setCustomValidity(isTooLarge ? `The file is larger than ${input.dataset.most / 1e6} MB.` : "");
  input.reportValidity();
}

showLocalTimes();
document.getElementById("theme")?.addEventListener("click", switchTheme);
document.getElementById("back")?.addEventListener("click", () => history.back());

document.addEventListener("htmx:afterSwap", showLocalTimes);
document.addEventListener("htmx:beforeRequest", (event) => {
  // A swap would take away text that is being copied.
  const isLive = event.target.id === "live";
  const isPaused = isLive && !getSelection().isCollapsed;
  document.getElementById("paused").hidden = !isPaused;
  if (isPaused || (isLive && document.hidden)) event.preventDefault();
});
document.addEventListener("htmx:afterRequest", (event) => {
  document.getElementById("offline").hidden = Boolean(event.detail.successful);
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, select, textarea");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    const field = document.querySelector("[name=key]");
    if (field) field.focus();
    else location.assign("/search");
  }
});

// A double click must not start two runs.
let isSending = false;
addEventListener("pageshow", () => {
  isSending = false;
  document.body.classList.remove("sending");
});
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (isSending || (form.dataset.ask && !confirm(form.dataset.ask))) return event.preventDefault();
  isSending = form.method === "post";
  document.body.classList.toggle("sending", isSending);
});

for (const button of document.querySelectorAll("[data-fills]")) {
  button.addEventListener("click", () => (document.getElementById(button.dataset.fills).value = button.value));
}
for (const reading of document.querySelectorAll(".reading")) {
  reading.addEventListener("click", () => (reading.querySelector("input").checked = true));
}

for (const zone of document.querySelectorAll(".drop")) {
  const input = zone.querySelector("input");
  input.addEventListener("change", () => checkSize(input));
  addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    if (event.dataTransfer.files.length !== 1) return alert("Drop one file at a time.");
    input.files = event.dataTransfer.files;
    checkSize(input);
  });
}
