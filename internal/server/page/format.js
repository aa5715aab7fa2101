const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const whole = n => Math.round(n).toLocaleString('en');
export const short = n => compact.format(n);
export const amount = n => n >= 1e6 ? short(n) : n >= 10 ? whole(n) : String(+n.toFixed(1));
export const rate = n => amount(n) + '/s';
export const plural = (n, noun) => `${amount(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
export const most = (items, key) => items.reduce((found, item) => Math.max(found, item[key]), 0);
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1);
export const clock = time => new Date(time).toLocaleTimeString('en-GB');
export const moment = time => new Date(time).toLocaleString('sv');

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  return `${+(n / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${+(seconds * 1000).toPrecision(2)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return `${+(seconds / size).toFixed(seconds / size < 10 ? 1 : 0)} ${unit}`;
}
