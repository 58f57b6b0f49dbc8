# PyPI serena-agent: a coding toolkit, with a project's memories as Markdown files.
# A memory's key is its name, without the `mem:` and `.md` that the server takes off.

# It runs one call at a time anyway.
isolation: serial
in_doubt: error && text.contains("Tool execution timed out after")

lookup:
  tool: read_memory
  arguments: '{"memory_name": key}'
  absent: 'error && text.endsWith("FileNotFoundError: Memory named ''" + key + "'' not found")'
  content: text
  restore:
    - when: wanted != null
      tool: write_memory
      arguments: '{"memory_name": key, "content": wanted, "max_chars": size(wanted)}'
    - when: wanted == null
      tool: delete_memory
      arguments: '{"memory_name": key}'

tools:
  list_memories: {kind: read}
  read_memory:
    # The server takes the prefix and the suffix off twice, and skips a folder named ".".
    when: &plain '!args.memory_name.matches(r"^mem:mem:|\.md\.md$|(^|/|^mem:)\./")'
    otherwise: &name Give the memory's name just as list_memories shows it.
    kind: read
    items: '[{"key": substitute(args.memory_name, r"^mem:|\.md$", ""), "content": text}]'

  # It reads every line end back as a newline.
  write_memory:
    when: *plain
    otherwise: *name
    kind: upsert
    keys: &memory '[substitute(args.memory_name, r"^mem:|\.md$", "")]'
    merge: {text: content}
    expect: after.exists(k, after[k] == substitute(args.content, "\r\n?", "\n"))

  edit_memory:
    - when: >-
        !args.memory_name.matches(r"^mem:mem:|\.md\.md$|(^|/|^mem:)\./") &&
        args.mode == "literal" && !args.?allow_multiple_occurrences.orValue(false)
      kind: correct
      keys: *memory
      merge:
        parts: >-
          [{"key": substitute(args.memory_name, r"^mem:|\.md$", ""),
            "removes": [args.needle], "adds": [args.repl]}]
      expect: >-
        cel.bind(new, substitute(args.repl, "\r\n?", "\n"), after.exists(k, after[k].contains(new)
          && (after[k] != before[k] || args.needle == new || !after[k].contains(args.needle))))
    - when: *plain
      otherwise: *name
      kind: correct
      keys: *memory

  delete_memory:
    when: *plain
    otherwise: *name
    kind: correct
    keys: *memory
    expect: size(after) == 0

  # It also rewrites each `mem:` reference to the old name, in any memory.
  rename_memory:
    when: >-
      ![args.old_name, args.new_name].exists(n, n.matches(r"^mem:mem:|\.md\.md$|(^|/|^mem:)\./"))
    otherwise: *name
    kind: upsert
    keys: '[args.old_name, args.new_name].map(n, substitute(n, r"^mem:|\.md$", ""))'
    cascades: true
    expect: size(after) == 1 && substitute(args.new_name, r"^mem:|\.md$", "") in after

  # It writes this memory, unless the project has it already or there is a global one.
  onboarding:
    kind: append
    optional: true
    keys: '["memory_maintenance"]'
    expect: size(after) == 1 || text.contains("global/memory_maintenance")

  # Refused. The first two would give every agent another project's memories under the same keys,
  # or none; the last runs a program, which can write any memory.
  activate_project: null
  remove_project: null
  serena_repl: null

  # The tools for code. Which of them it offers depends on its context and its modes.
  create_text_file: &edit
    kind: unguarded
    optional: true
    when: >-
      !("/" + normpath(args.?relative_path.orValue("").trim()) + "/").contains("/.serena/memories/")
    otherwise: That file is a memory. Change it with write_memory or edit_memory.
  replace_content: *edit
  replace_lines: *edit
  insert_at_line: *edit
  delete_lines: *edit
  replace_in_files: *edit
  replace_symbol_body: *edit
  insert_after_symbol: *edit
  insert_before_symbol: *edit
  rename_symbol: *edit
  safe_delete_symbol: *edit
  execute_shell_command: &other {kind: unguarded, optional: true}
  read_file: *other
  list_dir: *other
  find_file: *other
  search_for_pattern: *other
  get_symbols_overview: *other
  find_symbol: *other
  find_referencing_symbols: *other
  find_implementations: *other
  find_declaration: *other
  get_diagnostics_for_file: *other
  get_diagnostics_for_symbol: *other
  restart_language_server: *other
  get_current_config: *other
  initial_instructions: *other
  open_dashboard: *other
  serena_info: *other
  list_queryable_projects: *other
  query_project: *other
  jet_brains_find_symbol: *other
  jet_brains_move: *other
  jet_brains_safe_delete: *other
  jet_brains_inline_symbol: *other
  jet_brains_find_referencing_symbols: *other
  jet_brains_get_symbols_overview: *other
  jet_brains_type_hierarchy: *other
  jet_brains_find_declaration: *other
  jet_brains_find_implementations: *other
  jet_brains_rename: *other
  jet_brains_debug: *other
  jet_brains_run_inspections: *other
  jet_brains_list_inspections: *other

scan:
  pages:
    - tool: list_memories
      items:
        - records: >-
            cel.bind(all, parse(text),
              all.?memories.orValue([]) + all.?read_only_memories.orValue([]))
          when: '!record.matches(r"^mem:|\.md$")'
          target: '{"key": record}'
  locate: '{"key": key}'

unfit:
  - when: server.name == "Serena" && "serena_repl" in tools && !("write_memory" in tools)
    because: >-
      its one tool runs a program, so the gateway cannot tell which memories a call changes; start
      it with `--agent-interface tools`

probe:
  create: &write {tool: write_memory, arguments: '{"memory_name": name, "content": value}'}
  read: {tool: read_memory, arguments: '{"memory_name": name}', value: text}
  correct: *write
  remove: {tool: delete_memory, arguments: '{"memory_name": name}'}
