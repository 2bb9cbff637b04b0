// What the page does when a reply is late, or the server is gone or was restarted: it never keeps
// figures on show that no longer belong to its address.
(() => {
  "use strict";
  const { xtrace } = window;
  const root = document.documentElement;
  const RETRY_MS = 1500;
  const GONE = "The server does not answer, so nothing can be shown. Start xtrace view again, and this page comes back.";
  const REFUSED = "The server does not know this browser's token. Open the address that xtrace printed, and this page comes back.";
  const NEVER = new Promise(() => {}); // in place of a reply that must be neither used nor asked for again
  const plainFetch = window.fetch.bind(window);

  // A line above the view. Without a message it goes away.
  xtrace.complain = (message) => {
    const line = document.getElementById("trouble");
    if (root.dataset.lost || !line) return;
    const close = xtrace.element("button", { className: "link", onclick: () => xtrace.complain() }, "Close");
    line.replaceChildren(...(message ? [xtrace.element("span", {}, message), close] : []));
  };

  async function reloadOnceItAnswers() {
    const reply = await plainFetch(location.pathname, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (reply?.ok) return location.reload();
    document.getElementById("trouble").replaceChildren(reply?.status === 403 ? REFUSED : GONE);
    setTimeout(reloadOnceItAnswers, RETRY_MS);
  }

  function lose(message, retryMs) {
    if (!root.dataset.lost) {
      root.dataset.lost = true;
      document.getElementById("trouble").replaceChildren(message);
      if (retryMs != null) setTimeout(reloadOnceItAnswers, retryMs);
    }
    return NEVER;
  }

  const serialOf = (reply) => reply?.headers.get("X-Xtrace-Serial"); // a proxy's own error page has none

  // Every request for figures goes through this. It gives null if nothing answers.
  xtrace.request = async (address, options) => {
    const reply = await plainFetch(address, options).catch(() => null);
    if (reply?.status === 403) return lose(REFUSED, RETRY_MS);
    const isRestarted = serialOf(reply) && serialOf(reply) !== document.getElementById("app").dataset.serial;
    return isRestarted ? lose("The server was restarted. Loading…", 0) : reply;
  };

  // Dash tells only the console of a request that failed, and draws replies in the order in which
  // they come, so we look at its requests ourselves.
  window.fetch = async (address, options) => {
    if (!String(address).includes("_dash-update-component")) return plainFetch(address, options);
    const reply = await xtrace.request(address, options);
    if (!reply?.ok && !serialOf(reply)) return lose(GONE, RETRY_MS);
    if (!reply.ok) return lose(`The server failed (${reply.status}). Its terminal has the details. Reload the page to try again.`);
    const body = await reply.blob().catch(() => lose(GONE, RETRY_MS));
    const turn = JSON.parse(options.body).inputs[0].value?.turn;
    return turn && !xtrace.isLastTurn(turn) ? new Response(null, { status: 204 }) : new Response(body.size ? body : null, reply);
  };

  // A plain link would save an error as if it were the table.
  xtrace.download = async (table, filters) => {
    const reply = await xtrace.request(xtrace.url(`table/${table}.csv`, filters));
    if (reply && !reply.ok) {
      const { error } = await reply.json().catch(() => ({}));
      return xtrace.complain(`Nothing was downloaded. ${error || `The server failed (${reply.status}).`}`);
    }
    const content = await reply?.blob().catch(() => null);
    if (!content) return xtrace.complain("Nothing was downloaded. The server does not answer; start xtrace view again.");
    const href = URL.createObjectURL(content);
    const [, download = `${table}.csv`] = reply.headers.get("Content-Disposition")?.match(/filename="(.+)"/) || [];
    xtrace.element("a", { href, download }).click();
    xtrace.complain();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
})();
