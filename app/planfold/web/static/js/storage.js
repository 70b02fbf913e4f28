// What the browser keeps. It may be set to keep nothing, and the console must work then too.

const PREFIX = "planfold.";

export function recall(name) {
  try {
    return sessionStorage.getItem(PREFIX + name) ?? localStorage.getItem(PREFIX + name);
  } catch {
    return null;
  }
}

/** Keep `value` for this tab or, with `isLasting`, on this device. Null forgets it. */
export function keep(name, value, isLasting = true) {
  try {
    for (const store of [sessionStorage, localStorage]) store.removeItem(PREFIX + name);
    if (value != null) (isLasting ? localStorage : sessionStorage).setItem(PREFIX + name, value);
  } catch {
    // It lasts until the page is closed.
  }
}

export const dropFromTab = (name) => sessionStorage.removeItem(PREFIX + name);
