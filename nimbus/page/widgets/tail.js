import { h } from "../dom.js";

/** A box of lines that follows its end, unless the user has scrolled up or is selecting. */
export class Tail {
  #isFollowing = true;
  /** @type {Element | null} */
  #box = null;

  /**
   * @param {string} label
   * @param {Page.Child} lines
   */
  view(label, lines) {
    const onscroll = (/** @type {Event} */ event) => {
      const box = /** @type {Element} */ (event.target);
      this.#isFollowing = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    };
    const drawn = (/** @type {Element} */ box) => {
      // A tab that is opened again has a new box, which starts at its end.
      if (box !== this.#box) [this.#box, this.#isFollowing] = [box, true];
      const selection = getSelection();
      const isSelecting = selection?.isCollapsed === false && box.contains(selection.anchorNode);
      if (this.#isFollowing && !isSelecting) box.scrollTop = box.scrollHeight;
    };
    return h(
      "div.tail",
      { tabindex: 0, role: "group", "aria-label": label, onscroll, drawn },
      lines,
    );
  }
}
