// Clock times, in the browser's time zone. They come as seconds since 1970.
/** It has a date unless it is today's. */
export function showTime(epochS, hasDate = !isToday(epochS)) {
  const date = hasDate ? { month: "short", day: "numeric" } : {};
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return new Date(1000 * epochS).toLocaleString([], { ...date, ...time });
}

export function showWindow({ since, until }) {
  const isOneDay = dayOf(since) === dayOf(until);
  return `${showTime(since)} to ${showTime(until, !isOneDay)}`;
}

const dayOf = (epochS) => new Date(1000 * epochS).toDateString();
const isToday = (epochS) => dayOf(epochS) === new Date().toDateString();

/** As a `datetime-local` field has it, such as 2031-05-17T14:03:00. */
export function localIso(epochS) {
  const offsetS = 60 * new Date(1000 * epochS).getTimezoneOffset();
  return new Date(1000 * (epochS - offsetS)).toISOString().slice(0, 19);
}
