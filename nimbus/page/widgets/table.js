// A table that sorts, and draws a page at a time however many rows it has.

import { choose, chosen } from "../address.js";
import { h, redraw } from "../dom.js";
import { count } from "../format.js";

const PAGE = 50;
const NATURAL = new Intl.Collator("en", { numeric: true });

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null | undefined} value What it is sorted by.
 * @property {(row: Row) => Page.Child} [cell] By default, the value.
 * @property {string} [class]
 * @property {boolean} [isAlarming] Whether a value above zero stands out.
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} value
 * @param {import("../format.js").Format} [format]
 * @returns {Column<Row>}
 */
export function numeric(title, value, format = count) {
  return { title, value, class: "number", cell: (row) => format(value(row)) };
}

/** @template Row */
export class Table {
  #key;
  #columns;
  #page = 0;
  /** @type {Column<Row> | undefined} */
  #sortedBy;
  #isDescending;
  /** Under this name the address has the title that it is sorted by, with a `-` if downwards. */
  #choice;

  /**
   * @param {string} name
   * @param {(row: Row) => string} key
   * @param {Column<Row>[]} columns
   */
  constructor(name, key, columns) {
    this.#choice = `sort-${name}`;
    const sort = chosen(this.#choice) ?? "";
    this.#isDescending = sort.startsWith("-");
    this.#sortedBy = columns.find((it) => it.title === sort.replace(/^-/, ""));
    this.#key = key;
    this.#columns = columns;
  }

  /**
   * @param {Row[]} rows
   * @param {(row: Row) => boolean} [isMarked]
   */
  view(rows, isMarked) {
    this.#page = Math.max(0, Math.min(this.#page, Math.ceil(rows.length / PAGE) - 1));
    const first = this.#page * PAGE;
    const line = (/** @type {Row} */ row) =>
      h(
        "tr",
        { key: this.#key(row), class: isMarked?.(row) && "marked" },
        this.#columns.map((column) => cell(column, row)),
      );
    return [
      h(
        "div.scroller",
        {},
        h(
          "table",
          {},
          h(
            "thead",
            {},
            h(
              "tr",
              {},
              this.#columns.map((column) => this.#head(column, rows[0])),
            ),
          ),
          h(
            "tbody",
            {},
            this.#sort(rows)
              .slice(first, first + PAGE)
              .map(line),
          ),
        ),
      ),
      rows.length > PAGE && this.#pager(first, rows.length),
    ];
  }

  /** @param {Row[]} rows */
  #sort(rows) {
    const column = this.#sortedBy;
    if (!column) return rows;
    return rows.toSorted((one, other) => {
      const [a, b] = [column.value(one) ?? -1, column.value(other) ?? -1];
      const areNumbers = typeof a === "number" && typeof b === "number";
      const order = areNumbers ? a - b : NATURAL.compare(String(a), String(b));
      return this.#isDescending ? -order : order;
    });
  }

  /**
   * @param {Column<Row>} column
   * @param {Row | undefined} sample
   */
  #head(column, sample) {
    const isSorted = column === this.#sortedBy;
    const onclick = () => {
      // Of numbers, the largest are the interesting ones.
      const isText = sample !== undefined && typeof column.value(sample) === "string";
      this.#isDescending = isSorted ? !this.#isDescending : !isText;
      [this.#sortedBy, this.#page] = [column, 0];
      choose(this.#choice, `${this.#isDescending ? "-" : ""}${column.title}`);
      redraw();
    };
    const order = isSorted && (this.#isDescending ? "descending" : "ascending");
    return h(
      "th",
      { class: column.class, scope: "col", "aria-sort": order },
      h("button", { onclick }, column.title),
    );
  }

  /**
   * @param {number} first
   * @param {number} total
   */
  #pager(first, total) {
    const last = Math.min(first + PAGE, total);
    const turn = (/** @type {number} */ by) => () => {
      this.#page += by;
      redraw();
    };
    return h(
      "div.pager",
      {},
      h("span.muted", {}, `${count(first + 1)}–${count(last)} of ${count(total)}`),
      h("button", { onclick: turn(-1), disabled: first === 0 }, "Previous"),
      h("button", { onclick: turn(1), disabled: last === total }, "Next"),
    );
  }
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function cell(column, row) {
  const value = column.value(row);
  const tone = column.isAlarming && (value ? "alarming" : "muted");
  return h("td", { class: [column.class, tone] }, column.cell ? column.cell(row) : value);
}
