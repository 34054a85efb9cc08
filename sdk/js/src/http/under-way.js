// The requests that have been sent and not answered. A method is not over until they are, so that
// what follows a response cannot emit in the name of another tuple.

/** @type {Set<Promise<unknown>>} */
export const underWay = new Set();

/** @template T @param {T | Promise<T>} answer @returns {Promise<T>} */
export async function track(answer) {
  const promise = Promise.resolve(answer);
  underWay.add(promise);
  try {
    return await promise;
  } finally {
    underWay.delete(promise);
  }
}

export async function allAnswered() {
  while (underWay.size > 0) {
    await Promise.allSettled(underWay);
    // What follows a response may send another request.
    await new Promise((resolve) => setTimeout(resolve, 0));
  }
}
