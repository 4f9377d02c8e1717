// Ages are worked out here, because a page can be opened, or left open, days after it was written.
const HOUR_MS = 3_600_000;
const REFRESH_MS = HOUR_MS / 6;

/** Return the hours since the moment in a <time> element. */
const hoursSince = (time) => Math.max(0, (Date.now() - Date.parse(time.dateTime)) / HOUR_MS);

/** Format hours in the past, such as "3 days ago". */
function formatAgo(hours) {
  if (hours < 1) return "within the last hour";
  if (hours < 48) return `${counted(Math.round(hours), "hour")} ago`;
  return `${counted(Math.round(hours / 24), "day")} ago`;
}

/** Show how long ago each <time> was, and turn the banner red if the forecasts are overdue. */
function showAges() {
  for (const time of document.querySelectorAll("time")) {
    time.title ||= time.textContent;
    // On paper, "2 hours ago" would soon be false.
    const onScreen = element("span", { className: "on-screen" }, `${formatAgo(hoursSince(time))} (${time.title})`);
    time.replaceChildren(onScreen, element("span", { className: "on-paper" }, time.title));
  }
  const overdue = byId("overdue");
  if (overdue && hoursSince(overdue.querySelector("time")) > overdue.dataset.hours) {
    overdue.hidden = false;
    byId("health").classList.replace("good", "poor");
    document.querySelector("h1").textContent = overdue.dataset.headline;
  }
}

showAges();
setInterval(showAges, REFRESH_MS);
