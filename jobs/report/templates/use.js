// The charts of SOH by year in use, and of life against each condition that the lab varies.
function projectionChart({ title, text, eol_soh, curve }) {
  return {
    title, note: text, x: axis("Years in use", (year) => `year ${year}`), y: sohAxis([{ eol_soh, soh: 1 }]),
    series: [{ ...curve, name: "Median cell", colour: BLUE }], marks: [{ name: "End of life", y: eol_soh, colour: RED }],
  };
}

function effectChart({ words, axis: title, unit, text, curve }) {
  return {
    title: `Life against ${words}`, note: text, x: axis(title), y: { ...axis(`Life, ${unit}`, (life) => whole(life)), start: 0 },
    series: [{ ...curve, name: "Median life", colour: BLUE }],
  };
}

if (byId("projection-charts")) showCharts("projection-charts", ...data.use.projections.map(projectionChart));
if (byId("effect-charts")) showCharts("effect-charts", ...data.use.effects.map(effectChart));
