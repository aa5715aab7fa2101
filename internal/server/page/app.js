// Polls the status, and shows the view that the address names.
import {api, token} from './api.js';
import {fill, h, patch} from './dom.js';
import {failures} from './failures.js';
import {clock, duration, moment, sentence, short, whole} from './format.js';
import {jobs} from './jobs.js';
import {isBehind, overview} from './overview.js';
import {alert, loading} from './parts.js';
import {playground} from './playground.js';
import {tables} from './tables.js';

// A view is made from the status and the rest of the address, and is {element, update?}.
const views = new Map(Object.entries({overview, tables, failures, jobs, playground}));
const pollEvery = 2000;
const $ = id => document.getElementById(id);
let status, view, timer, polls = 0;

function route() {
  try {
    const [name, ...rest] = location.hash.slice(2).split('/').map(decodeURIComponent);
    return views.has(name) ? [name, ...rest] : ['overview'];
  } catch {
    return ['overview'];
  }
}

function navigate() {
  const [name, ...rest] = route();
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.dataset.view === name ? 'page' : null;
  if (!status) return;
  view = views.get(name)(status, ...rest);
  fill($('view'), view.element);
  view.update?.(status);
}

function showVerdict(tone, text) {
  $('verdict').className = 'pill ' + tone;
  patch($('verdict'), text);
  document.title = text + ' · streamer';
}

function verdict() {
  if (!status.healthy) return ['bad', 'Needs attention'];
  if (status.phase !== 'running') return ['warn', sentence(status.phase)];
  if (status.sources.some(isBehind)) return ['warn', 'Behind'];
  return status.config.refused || status.problems.length ? ['warn', 'Running, with warnings'] : ['good', status.sources.some(s => s.partitions.length) ? 'Keeping up' : 'Running'];
}

function alerts({config, problems}) {
  const withheld = 'The cause may quote a record, so it is shown only with a token or at localhost. It is also in the log.';
  return [
    problems.map(p => alert(p.warning ? 'warn' : 'bad', p.source === '_lake' ? sentence(p.fault) : `${p.source}: ${p.fault}`, p.error, !p.error && withheld)),
    config.refused && alert('warn', `The config saved at ${clock(config.error_at)} was refused`, config.error,
      config.error ? `The one from ${moment(config.loaded_at)} is still running.` : withheld),
  ];
}

function show(latest) {
  const isNew = !view || latest.phase !== status.phase, failed = latest.tables.find(t => t.name === '_failures').rows;
  status = latest;
  showVerdict(...verdict());
  patch($('alerts'), alerts(status));
  patch($('about'), `streamer ${status.version} · up ${duration((Date.parse(status.time) - Date.parse(status.started_at)) / 1000)} · ` +
    `cursor ${whole(status.cursor)} · config loaded ${moment(status.config.loaded_at)}`);
  patch($('failure-count'), short(failed));
  $('failure-count').hidden = failed === 0;
  if (isNew) navigate();
  else view.update?.(status);
}

function useToken(text) {
  token.set(text);
  view = undefined;
  poll();
}

function askForToken(error) {
  status = view = undefined;
  const input = h('input', {type: 'password', required: true, pattern: '[ -~]+', autocomplete: 'off'});
  const refusal = token.get() && (error.status === 401 ? 'That is not one of the config’s tokens.' : 'That token may only send records.');
  showVerdict('', 'Token needed');
  ['alerts', 'about'].forEach(id => fill($(id)));
  $('failure-count').hidden = true;
  fill($('view'), h('form.card.stack.gate', {onsubmit: event => { event.preventDefault(); useToken(input.value.trim()); }},
    h('h1', 'This streamer needs a token'),
    h('p.muted', 'Give one from the config that has the role viewer or admin. It is kept until this tab closes.'),
    h('pre', 'tokens:\n  team:\n    token: ${TEAM_TOKEN}\n    role: viewer'),
    h('label', 'Token', input), refusal && h('p.bad.toned', {role: 'alert'}, refusal), h('button.primary', 'Open')));
  input.focus();
  token.set(null);
}

function showSilence(error) {
  showVerdict('bad', 'No answer');
  patch($('alerts'), alert('bad', 'streamer does not answer', error.status && error.message,
    (status ? `This is how it was at ${clock(status.time)}. ` : '') + 'The page keeps trying.'));
  if (!status) fill($('view'));
}

async function poll() {
  const mine = ++polls;
  clearTimeout(timer);
  timer = undefined;
  const answer = await api('status', {within: 8000}).catch(error => error);
  if (mine !== polls) return;
  const needsToken = answer.status === 401 || answer.status === 403, isSilent = answer instanceof Error && !needsToken;
  if (!needsToken) timer = setTimeout(() => document.hidden || poll(), pollEvery);
  document.body.classList.toggle('stale', isSilent);
  if (needsToken) askForToken(answer);
  else if (isSilent) showSilence(answer);
  else show(answer);
  $('forget').hidden = !token.get();
}

$('forget').onclick = () => useToken(null);
addEventListener('hashchange', navigate);
addEventListener('resize', () => view?.update?.(status));
document.addEventListener('visibilitychange', () => timer && !document.hidden && poll());
fill($('view'), h('.stack', loading(), loading()));
navigate();
poll();
