import {api} from './api.js';
import {h, patch} from './dom.js';
import {amount, bytes, moment, plural, rate, short, whole} from './format.js';
import {card, empty, grid, link, load, named, records} from './parts.js';

const schemaCard = ({columns, partition_by}) => card('Schema', plural(columns.length, 'column'), grid(columns, [
  ['Column', c => [c.name, partition_by.includes(c.name) && [' ', h('span.count', 'partition')]], 'mono'], ['Type', c => c.type, 'mono'],
]));

const extentsCard = ({extents, partition_by}) => card('Extents', 'the newest Parquet files', extents.length === 0 ? empty('No extents', 'Each commit with rows adds one.') : grid(extents, [
  ['Created', e => h('span', {title: e.id}, moment(e.created))], ...partition_by.length ? [['Partition', e => e.partition.join('/')]] : [],
  ['Cursor', e => e.cursor, 'number'], ['Rows', e => whole(e.rows), 'number'], ['Size', e => bytes(e.bytes), 'number'],
]));

function unknownKeysCard({unknown_keys}) {
  const keys = Object.entries(unknown_keys);
  return keys.length > 0 && card('Keys that no column took', '', grid(keys, [['Key', ([key]) => key, 'mono'], ['Records', ([, n]) => amount(n), 'number']]));
}

async function contents(table) {
  if (!table.stored) return h('.card', empty('Not stored', 'This table only feeds its policies. ', h('a', {href: link('playground', '', table.name)}, 'See its rows in the playground.')));
  const path = 'tables/' + encodeURIComponent(table.name);
  const [detail, newest] = await Promise.all([api(path + '?limit=12'), api(path + '/rows?limit=12', {hasRows: true})]);
  return [
    card('Newest rows', newest.rows.length > 0 && 'choose a row to unfold it', newest.rows.length ? records(newest) : empty('No rows yet', 'They show here once a batch is committed.')),
    h('.halves', schemaCard(detail), h('.stack', extentsCard(detail), unknownKeysCard(detail))),
  ];
}

export function tables(status, name = status.tables[0].name) {
  const links = h(''), summary = h('span.muted'), body = h('.stack');
  const filter = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter tables', hidden: status.tables.length < 12, oninput: () => update(status)});
  const find = () => status.tables.find(t => t.name === name) ?? {name, stored: true};
  const refresh = () => load(body, () => contents(find()));
  function update(latest) {
    status = latest;
    patch(links, status.tables.filter(t => t.name.toLowerCase().includes(filter.value.toLowerCase())).map(t =>
      h('a', {href: link('tables', t.name), 'aria-current': t.name === name && 'page'}, named(t.name), h('span.muted', t.stored && short(t.rows)))));
    const t = find();
    patch(summary, t.rows > 0 && [plural(t.rows, 'row'), bytes(t.bytes), plural(t.extents, 'extent'), rate(t.rows_per_second)].join(' · '));
  }
  refresh();
  return {
    element: h('.beside', h('.card.list', filter, links), h('.stack', h('.row', h('h1', name), summary, h('button.push', {onclick: refresh}, 'Refresh')), body)),
    update,
  };
}
