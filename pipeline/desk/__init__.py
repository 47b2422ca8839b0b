"""The photo desk's job: drafts for a story's photos, a page to review them on, and captioned copies."""
