/** Written by toolchains/src/js/mod.rs, which says what each part is. */
interface Job {
  source: string;
  root: string;
  packages: string | null;
  links: string;
  sdk: string;
  tools: string;
  folder: string;
  components: string;
  report: string;
  wit: string;
}

interface Bundled {
  script: string;
  table: import("../src/guest/frames.js").LineTable;
  /** The user's files that went into it. */
  sources: string[];
  /** The paths that decided which file each import is, whether or not they exist. */
  lookups: string[];
}
