import {h, patch} from './dom.js';
import {clock, most} from './format.js';

// ceiling rounds up to a number whose half is round too.
function ceiling(n, base) {
  const unit = base ** Math.floor(Math.log(Math.max(n, 1)) / Math.log(base));
  const power = unit * 10 ** Math.floor(Math.log10(Math.max(n / unit, 1)));
  return Math.max([1, 2, 3, 4, 6, 8, 10].find(step => step * power >= n) * power, 2);
}

// chart draws one of several measures of the history, each {label, key, axis, format, base}.
export function chart(title, kind, measures) {
  const element = h('section.card');
  let chosen = measures[0], history = [], pointer = null;

  function plot() {
    const end = history.length ? Date.parse(history.at(-1).time) : Date.now();
    const span = Math.max(history.length ? end - Date.parse(history[0].time) : 0, 60_000);
    const top = ceiling(most(history, chosen.key), chosen.base ?? 10);
    const points = history.map(point => ({point, x: 100 - (end - Date.parse(point.time)) / span * 100, y: 100 - point[chosen.key] / top * 100}));
    const picked = pointer === null ? undefined : points.find(p => p.x >= pointer) ?? points.at(-1);
    return {end, span, top, points, picked};
  }

  function draw() {
    const {end, span, top, points, picked} = plot(), shown = (picked ?? points.at(-1))?.point;
    const line = points.map(p => `${p.x.toFixed(2)} ${p.y.toFixed(2)}`).join('L');
    const follow = event => {
      const box = event.currentTarget.getBoundingClientRect();
      pointer = event.type === 'pointerleave' ? null : (event.clientX - box.left) / box.width * 100;
      draw();
    };
    patch(element,
      h('.row', h('h2', title), h('span.muted', shown && chosen.format(shown[chosen.key]), picked && ' at ' + clock(shown.time)),
        h('.push', measures.map(m => h('button.quiet', {'aria-pressed': String(m === chosen), onclick: () => { chosen = m; draw(); }}, m.label)))),
      h('.chart.' + kind, {onpointermove: follow, onpointerleave: follow},
        h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} in ${chosen.label}, over time`},
          h('path.grid', {d: 'M0 0H100M0 50H100M0 100H100'}),
          line && [h('path.area', {d: `M${points[0].x} 100L${line}V100Z`}), h('path.line', {d: 'M' + line})],
          picked && h('path.cursor', {d: `M${picked.x} 0V100`})),
        [0, 50, 100].map(at => h('span.y', {style: {top: at + '%'}}, chosen.axis(top * (1 - at / 100)))),
        [0, 50, 100].map(at => h('span.x', {style: {left: at + '%', translate: -at + '%'}}, clock(end - span * (1 - at / 100))))));
  }

  return {element, update(points) { history = points; draw(); }};
}
