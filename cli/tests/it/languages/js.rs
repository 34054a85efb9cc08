//! Projects in JavaScript and TypeScript.
