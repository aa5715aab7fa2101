// Parts that several views share.
import {fill, h} from './dom.js';
import {moment, sentence, whole} from './format.js';

export const link = (...parts) => '#/' + parts.map(encodeURIComponent).join('/');
export const policyLink = p => link('playground', p.table, p.source, p.name ?? '');

// named shortens a long name in its middle, since such names tend to differ at the end.
export const named = name => h('span.named', {title: name}, name.length < 12 ? name : [h('span', name.slice(0, -6)), name.slice(-6)]);

export const card = (title, aside, ...body) => h('section.card', h('.row', h('h2', title), h('span.muted.push', aside)), body);
export const empty = (title, ...advice) => h('.empty', h('h3', title), h('p', advice));
export const loading = () => h('.loading', {role: 'progressbar', 'aria-label': 'Loading'});
export const figure = (label, value, unit, note, tone = '') => h('.figure.' + tone, label, h('b', value, h('small', unit)), note);
export const alert = (tone, title, detail, advice) =>
  h('.alert.stack.tight.' + tone, {role: 'alert'}, h('h2', title), detail && h('pre', detail), advice && h('p.muted', advice));

export const trouble = (error, title = 'This could not be loaded') => error.status === 401 || error.status === 403
  ? h('.card', empty('This needs a token with the right role', sentence(error.message), '.'))
  : alert('bad', title, error.message);

// load shows what render comes to, unless a later load of the same element has begun.
export async function load(into, render, title) {
  const mine = into.latestLoad = Symbol();
  fill(into, loading());
  const content = await render().catch(error => trouble(error, title));
  if (into.latestLoad === mine) fill(into, content);
}

// grid takes columns as [heading, item => cell, class].
export const grid = (items, columns) => h('.scroll', {tabindex: 0}, h('table',
  h('thead', h('tr', columns.map(([heading, , kind = '']) => h('th.' + kind, heading)))),
  h('tbody', items.map(item => h('tr', columns.map(([, cell, kind = '']) => h('td.' + kind, cell(item))))))));

// records shows rows of data. Choosing a row unfolds its long values.
export function records({rows, cut}) {
  const keys = [...new Set(rows.flatMap(Object.keys))].slice(0, 500);
  const isNumber = value => typeof value === 'number' || JSON.isRawJSON?.(value);
  const cell = value => value == null ? h('span.null', 'null') : typeof value === 'string' ? value : JSON.stringify(value);
  const own = (row, key) => Object.hasOwn(row, key) ? row[key] : null;
  const table = grid(rows, keys.map(key => [key, row => cell(own(row, key)), rows.some(row => isNumber(own(row, key))) ? 'number' : '']));
  table.classList.add('data');
  for (const row of table.querySelectorAll('tbody tr')) {
    row.tabIndex = 0;
    row.onclick = () => getSelection().isCollapsed && row.classList.toggle('open');
    row.onkeydown = event => event.key === 'Enter' && row.classList.toggle('open');
  }
  return [table, cut && h('.row', h('span.muted', 'Long values and further rows are cut short here.'))];
}

const stages = {decode: 'Decoding', records: 'Splitting into records', route: 'Choosing a table', convert: 'Converting', policy: 'Policy'};

const example = (failure, isStored) => h('.stack.tight',
  isStored && h('.row', h('b', failure.origin), h('span.muted.push', moment(failure.time))),
  h('.row', h('code.bad.toned', failure.error)),
  failure.payload || failure.payload_base64 ? h('pre.payload', failure.payload ?? 'base64: ' + failure.payload_base64) : h('p.muted', 'No payload was kept.'));

export const causes = ({groups, ungrouped}, isStored) => h('.card',
  groups.map((group, i) => h('details', {open: i === 0},
    h('summary', h('span.count.bad', whole(group.count)), h('', h('h3', group.cause), h('.muted',
      [`${stages[group.stage] ?? group.stage} ${group.policy ?? ''}`, !group.policy?.includes('->') && group.target && 'table ' + group.target, isStored && group.source && 'source ' + group.source]
        .filter(Boolean).join(' · ')))),
    h('.stack', group.examples.slice(0, isStored ? undefined : 1).map(failure => example(failure, isStored))))),
  ungrouped > 0 && h('.row', h('span.muted', `${whole(ungrouped)} more have other causes.`)));
