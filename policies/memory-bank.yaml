# npm @allpepper/memory-bank-mcp: text files, grouped in projects.
# A file's key is "project/file".

# A read during a write can find the file empty.
isolation: serial

lookup:
  tool: memory_bank_read
  arguments: '{"projectName": target.project, "fileName": target.file}'
  # A missing file, or a missing project.
  absent: >-
    error && (data.name == "NotFoundError" ||
      data.error.startsWith("An unexpected error occurred: Error: ENOENT"))
  content: text
  # No tool deletes a file. U+FFFD may stand for bytes that are not text, which cannot be written.
  restore:
    - when: now == null && !(wanted in [null, ""]) && !wanted.contains("\ufffd")
      tool: memory_bank_write
      arguments: &wanted >-
        {"projectName": target.project, "fileName": target.file, "content": wanted}
    - when: now != null && !(wanted in [null, ""]) && !wanted.contains("\ufffd")
      tool: memory_bank_update
      arguments: *wanted
  empty: "\n"  # It refuses a text of no characters.

tools:
  list_projects: {kind: read}
  list_project_files: {kind: read}
  memory_bank_read:
    kind: read
    items: '[{"key": args.projectName + "/" + args.fileName, "content": text}]'

  # On a file that exists the server reports success and does nothing.
  memory_bank_write: &write
    kind: create
    keys: >-
      [{"key": args.projectName + "/" + args.fileName,
        "project": args.projectName, "file": args.fileName}]
    # Half of a surrogate pair is stored as U+FFFD.
    expect: >-
      after.exists(k, after[k] == args.content ||
        after[k] == substitute(args.content, r"\p{Cs}", "\ufffd"))

  memory_bank_update:
    <<: *write
    kind: correct
    merge: {text: content}

# A listing joins names with commas. One that a space follows is taken for part of a name.
scan:
  pages:
    - when: '!has(page.project)'
      tool: list_projects
      absent: &gone 'error && text.contains("Error: ENOENT")'
      next: >-
        text.replace(", ", "/ ").split(",").map(name, name != "",
          {"project": name.replace("/", ","), "folder": name.replace("/", ",") + "/"})
    - when: has(page.project)
      tool: list_project_files
      arguments: '{"projectName": page.project}'
      absent: *gone
      items:
        - records: text.replace(", ", "/ ").split(",").map(name, name.replace("/", ","))
          when: record != "" && !record.contains("..")  # The server refuses to read such a name.
          target: '{"key": page.folder + record, "project": page.project, "file": record}'
  absent: 'error && data.error.startsWith("An unexpected error occurred: Error: EISDIR")'
  skip: [.git, .DS_Store]
  watch: '[env.?MEMORY_BANK_ROOT.orValue("")].map(p, p.startsWith("/"), p + "/")'
  locate: '{"key": key, "project": key.split("/", 2)[0], "file": key.split("/", 2)[1]}'

# The server has no tool that deletes a file.
probe:
  create:
    tool: memory_bank_write
    arguments: &file '{"projectName": "coherence-probe", "fileName": name, "content": value}'
  read:
    tool: memory_bank_read
    arguments: '{"projectName": "coherence-probe", "fileName": name}'
    value: text
  correct: {tool: memory_bank_update, arguments: *file}
