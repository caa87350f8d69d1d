// The page's address says what it shows: ?q=TEXT is a filter, and ?name=NAME is
// one name in full. Changing it loads no new document.

/** Returns what the address asks for. */
export function address() {
  const query = new URLSearchParams(location.search);
  return { name: query.get("name") ?? "", filter: query.get("q") ?? "" };
}

/**
 * Keeps the address and the filter box in step, and follows the page's own links.
 * @param {HTMLInputElement} filterBox
 * @param {(scrollTo?: number) => void} onChange gets a scroll position if the reader has gone to another page
 */
export function followAddress(filterBox, onChange) {
  let typing = false; // one spell of typing makes one entry in the history

  /** @param {string | URL} url */
  function push(url) {
    history.replaceState({ scrollY }, "");
    history.pushState(null, "", url);
  }

  /** @param {number} scrollTo */
  function arrive(scrollTo) {
    typing = false;
    filterBox.value = address().filter;
    onChange(scrollTo);
  }

  filterBox.value = address().filter;
  filterBox.addEventListener("change", () => (typing = false));
  filterBox.addEventListener("input", () => {
    const url = filterBox.value ? `?q=${encodeURIComponent(filterBox.value)}` : location.pathname;
    if (typing) history.replaceState(null, "", url);
    else push(url);
    typing = true;
    onChange();
  });
  addEventListener("popstate", (event) => arrive(event.state?.scrollY ?? 0));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (link.href !== location.href) push(link.href);
    arrive(0);
  });
}
