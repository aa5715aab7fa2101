import {api} from './api.js';
import {fill, h} from './dom.js';
import {plural, whole} from './format.js';
import {alert, card, causes, empty, load, records} from './parts.js';

// drafts keeps edits while other views are visited.
const drafts = new Map();

async function run(experiment) {
  const result = await api('playground', {body: experiment, hasRows: true});
  if (result.available === 0) return h('.card', empty('No recent rows', `There is nothing in ${experiment.source} to try it on yet.`));
  const unknown = Object.keys(result.unknown_keys ?? {}), failed = result.failures.total;
  return [
    h('.row', {id: 'outcome'}, h('span.pill.' + (failed ? 'bad' : 'good'), failed ? plural(failed, 'failure') : 'No failures'),
      h('span', `${plural(result.tried, 'row')} in, ${plural(result.rows, 'row')} out. Nothing was written.`)),
    result.tried < result.available && alert('warn', `Time ran out after ${whole(result.tried)} of ${plural(result.available, 'row')}`),
    unknown.length > 0 && alert('warn', `No column of ${experiment.table} takes these keys`, unknown.join(', ')),
    failed > 0 && causes(result.failures, false),
    card('Output', experiment.table, result.rows ? records(result.output) : empty('No output', 'The policy gave nothing for these rows.')),
    card('Input', 'the newest rows of ' + experiment.source, records(result.input)),
  ];
}

function choice(label, options, onchange) {
  const select = h('select', {onchange}, options.map(([value, text]) => h('option', {value}, text)));
  return [h('label', label, select), select];
}

export function playground(status, ...route) {
  const names = status.tables.filter(t => t.configured).map(t => [t.name, t.name]), {policies} = status;
  if (names.length === 0) return {element: h('.card', empty('No tables', 'A policy runs on the rows of a table. Add one to the config.'))};
  if (!status.may.use_playground) {
    return {element: h('.card', empty('The playground needs an admin', 'It runs jq inside streamer, so it takes a token with ', h('code', 'role: admin'),
      '. While the config has no tokens, it opens at localhost on streamer’s own machine.'))};
  }
  const [startLabel, start] = choice('Start from', [...policies.map((p, i) => [i, p.id.replace('->', '→')]), [-1, 'a new policy']], () => begin(true));
  const [sourceLabel, source] = choice('Read rows of', names);
  const [tableLabel, table] = choice('Fit outputs to', [['', 'no table'], ...names]);
  const results = h('.stack'), key = () => policies[start.value]?.id;
  const submit = () => load(results, () => run({source: source.value, table: table.value, query: editor.value}), 'The policy did not run');
  const editor = h('textarea', {
    'aria-label': 'jq', spellcheck: 'false', autocapitalize: 'off', rows: 6, oninput: () => drafts.set(key(), editor.value),
    onkeydown: event => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && submit(),
  });
  function begin(keepsDraft) {
    const policy = policies[start.value];
    if (!keepsDraft) drafts.delete(key());
    source.value = policy?.source ?? route[1] ?? names[0][0];
    table.value = policy?.table ?? '';
    editor.value = drafts.get(key()) ?? policy?.query ?? '.';
    fill(results, h('.card', empty('Edit the jq, then run it', 'It runs on up to 100 recent rows and writes nothing. To keep an edit, copy it to the config.')));
  }
  start.value = route.length ? policies.findIndex(p => p.table === route[0] && p.source === route[1] && (p.name ?? '') === route[2]) : Math.min(policies.length - 1, 0);
  begin(true);
  return {
    element: h('.stack', h('h1', 'Playground'), h('.card', h('.stack.padded', h('.row', startLabel, sourceLabel, tableLabel), editor,
      h('.row', h('button.primary', {id: 'run', onclick: submit}, 'Run'), h('button', {onclick: () => begin(false)}, 'Reset'),
        h('span.muted', 'Ctrl+Enter runs. Limits are lower here, and hmac uses a stand-in key.')))), results),
  };
}
