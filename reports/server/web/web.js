// Reads out a chart's values under the pointer or the arrow keys, and keeps a running job's page fresh.
// Every page works without it. The server has put the values into words; nothing is worked out here.
"use strict";

const parts = text => (text ?? "").split("|");
const clamp = (value, count) => Math.max(0, Math.min(count - 1, value));

function make(tag, className, text = "") {
    return Object.assign(document.createElement(tag), { className, textContent: text });
}

function lineFor(trace, column) {
    const [value, low, high] = [trace.value, trace.dataset.low, trace.dataset.high].map(all => parts(all)[column]);
    const line = make("span", trace.className, `${trace.textContent} `);
    line.append(make("b", "", value ?? ""));
    if (value && low && low !== high) line.append(` (${low} to ${high})`);
    return { line, known: Boolean(value) };
}

function watch(readings) {
    const figure = readings.parentElement, svg = figure.querySelector("svg"), traces = [...readings.children];
    const [left, top, width, height] = parts(readings.dataset.box).map(Number);
    const places = parts(readings.dataset.at).map(Number), names = parts(readings.dataset.x);
    const inRows = "rows" in readings.dataset, timed = "at" in readings.dataset;
    const tip = make("output", "tip"), mark = document.createElementNS(svg.namespaceURI, "path");
    let column = 0, row = 0;

    function show() {
        const x = timed ? places[column] : left, y = top + (row + 0.5) * height / traces.length;
        const lines = (inRows ? [traces[row]] : traces).map(trace => lineFor(trace, column));
        const shown = lines.filter(each => inRows || each.known).map(each => each.line);
        tip.replaceChildren(...(shown.length ? shown : [make("span", "faint", "no value")]));
        if (timed) tip.prepend(make("span", "faint", [readings.dataset.title, names[column]].filter(Boolean).join(": ")));
        tip.classList.toggle("left", !timed ? false : x > left + width / 2);
        mark.setAttribute("d", (timed ? `M${x},${top}v${height}` : "") + (inRows ? `M${left},${y}h${width}` : ""));
    }

    function hide() {
        tip.replaceChildren();
        mark.removeAttribute("d");
    }

    function point(event) {
        const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
        column = places.reduce((best, x, i) => (Math.abs(x - at.x) < Math.abs(places[best] - at.x) ? i : best), 0);
        row = clamp(Math.floor((at.y - top) / height * traces.length), traces.length);
        show();
    }

    function press(event) {
        const leap = Math.ceil(places.length / 10), all = places.length;
        const across = { ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap, Home: -all, End: all }[event.key];
        const down = inRows ? { ArrowUp: -1, ArrowDown: 1 }[event.key] : 0;
        if (event.key === "Escape") hide();
        if ((!across && !down) || event.altKey || event.metaKey) return;
        event.preventDefault();
        column = clamp(column + (across || 0), all);
        row = clamp(row + (down || 0), traces.length);
        show();
    }

    mark.setAttribute("class", "thin i0");
    svg.append(mark);
    svg.after(tip);
    svg.tabIndex = 0;
    const handlers = { pointermove: point, pointerdown: point, pointerleave: hide, focus: show, blur: hide, keydown: press };
    for (const [name, handler] of Object.entries(handlers)) figure.addEventListener(name, handler, name !== "pointerleave");
}

// A page is not swapped under someone who is reading a chart, selecting text or using the keyboard in it.
function inUse(main) {
    return document.hidden || main.querySelector(".tip:not(:empty), :focus-visible") || !getSelection().isCollapsed;
}

async function refresh(main) {
    if (inUse(main)) return main;
    const reply = await fetch(location.href).catch(() => null);
    const text = reply?.ok ? await reply.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    document.getElementById("stale").hidden = Boolean(fresh);
    if (!fresh || inUse(main)) return main;
    const folds = fresh.querySelectorAll("details");
    main.querySelectorAll("details").forEach((old, i) => folds[i]?.toggleAttribute("open", old.open));
    main.replaceWith(fresh);
    fresh.querySelectorAll(".readings").forEach(watch);
    return fresh;
}

function keepFresh(main) {
    if (main.dataset.refresh) setTimeout(async () => keepFresh(await refresh(main)), 1000 * main.dataset.refresh);
}

document.querySelectorAll(".readings").forEach(watch);
keepFresh(document.querySelector("main"));
