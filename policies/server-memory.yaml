# npm @modelcontextprotocol/server-memory: a knowledge graph in one file.
# An entity's key is its name. A relation is an item of its own: "from -[type]-> to".
# Where a name or a type holds those marks itself, `escape` keeps the keys apart.

# Every call rewrites the whole file, so writes to different entities collide too.
isolation: serial

lookup:
  name: entity
  tool: open_nodes
  arguments: '{"names": named.name}'
  records: data.entities
  by: [name]
  # No tool can show a record that lacks a field. The resource can.
  whole: &graph
    - tool: read_graph
    - resource: memory://knowledge-graph
  errors: &damaged
    - when: text.contains("Output validation error")
      because: >-
        a record in the server's file lacks a field, and this release of the server cannot show
        it. The gateway's operator must repair the file, or run release 2026.7.4 or later.
  sets: [observations]
  # No tool changes a type, or reaches a name's second record, so such an entity is made anew.
  restore:
    - when: >-
        now != null && (wanted == null || now.?entityType != wanted.?entityType ||
          now.?duplicates != wanted.?duplicates)
      tool: delete_entities
      arguments: '{"entityNames": [now.name]}'
    - when: >-
        wanted != null && (now == null || now.?entityType != wanted.?entityType ||
          now.?duplicates != wanted.?duplicates)
      tool: create_entities
      arguments: >-
        {"entities": ([wanted] + wanted.?duplicates.orValue([])).map(e,
          {"name": e.name, "entityType": e.entityType, "observations": e.observations})}
    - when: >-
        now != null && wanted != null && now.?entityType == wanted.?entityType &&
        now.?duplicates == wanted.?duplicates && without(wanted.observations, now.observations) != []
      tool: add_observations
      arguments: >-
        {"observations": [{"entityName": now.name,
          "contents": without(wanted.observations, now.observations)}]}
    - when: >-
        now != null && wanted != null && now.?entityType == wanted.?entityType &&
        now.?duplicates == wanted.?duplicates && without(now.observations, wanted.observations) != []
      tool: delete_observations
      arguments: >-
        {"deletions": [{"entityName": now.name,
          "observations": without(now.observations, wanted.observations)}]}

tools:
  # Older releases give each record a `type`, and show records that lack a field.
  read_graph: &read
    kind: read
    repeats: true
    items: >-
      data.entities.map(e, type(e.?name.orValue(null)) == string,
        {"key": escape(e.name, " -["), "content": e}) +
      data.relations.map(r, [r.?from, r.?relationType, r.?to].all(p, type(p.orValue(null)) == string),
        {"key": escape(r.from, " -[") + " -[" + escape(r.relationType, "]->") + "]-> " + r.to,
          "content": {"from": r.from, "to": r.to, "relationType": r.relationType}})
  search_nodes: *read
  open_nodes: *read

  # The server ignores a name that exists, and still reports success.
  create_entities:
    kind: create
    keys: 'args.entities.map(e, {"key": escape(e.name, " -["), "name": e.name})'
    merge: {batch: entities}
    combine: {batch: entities, by: [name]}
    expect: >-
      args.entities.all(e, cel.bind(k, escape(e.name, " -["), k in after &&
        after[k].entityType == e.entityType && after[k].observations == e.observations))

  add_observations:
    kind: append
    keys: 'args.observations.map(o, {"key": escape(o.entityName, " -["), "name": o.entityName})'
    merge:
      parts: >-
        args.observations.map(o, {"key": escape(o.entityName, " -["), "field": "observations",
          "removes": [], "adds": o.contents})
    combine: {batch: observations, by: [entityName]}
    expect: >-
      args.observations.all(o, cel.bind(k, escape(o.entityName, " -["),
        k in after && without(o.contents, after[k].observations) == []))

  delete_observations:
    kind: correct
    keys: 'args.deletions.map(d, {"key": escape(d.entityName, " -["), "name": d.entityName})'
    refuse:
      - when: >-
          before.exists(k, has(before[k].duplicates)) && args.deletions.exists(d,
            before[?escape(d.entityName, " -[")].?duplicates.orValue([]).exists(e,
              without(d.observations, e.?observations.orValue([])) != d.observations))
        because: &second >-
          The store has several records of this name, and the server would change only the first,
          so the observation would stay. Delete the entity, then create it with the observations
          and the relations that it should keep.
    merge:
      parts: >-
        args.deletions.map(d, {"key": escape(d.entityName, " -["), "field": "observations",
          "removes": d.observations, "adds": []})
    combine: {batch: deletions, says: '"Observations deleted successfully"'}
    expect: >-
      args.deletions.all(d, cel.bind(e, after[escape(d.entityName, " -[")],
        ([e] + e.?duplicates.orValue([])).all(each,
          without(d.observations, each.?observations.orValue([])) == d.observations)))

  # The new one goes in first, so that a stop half-way loses nothing.
  replace_observation:
    kind: correct
    composed:
      description: >-
        Replace one observation of an entity with another, in one step that no reader or writer
        can come between.
      arguments:
        entityName: The name of the entity.
        old: The observation to replace, exactly as the entity has it.
        new: The observation to put in its place.
      calls:
        - tool: add_observations
          arguments: '{"observations": [{"entityName": args.entityName, "contents": [args.new]}]}'
        - when: args.old != args.new
          tool: delete_observations
          arguments: '{"deletions": [{"entityName": args.entityName, "observations": [args.old]}]}'
    keys: '[{"key": escape(args.entityName, " -["), "name": args.entityName}]'
    refuse:
      - when: >-
          before.exists(k, before[k].?duplicates.orValue([]).exists(e,
            args.old in e.?observations.orValue([])))
        because: *second
      - when: before.exists(k, !(args.old in before[k].?observations.orValue([])))
        because: >-
          The entity has no observation that is exactly `old`. Read it, and copy the one to
          replace; to add one, use add_observations.
    merge:
      parts: >-
        [{"key": escape(args.entityName, " -["), "field": "observations",
          "removes": [args.old], "adds": [args.new]}]
    expect: >-
      after.exists(k, args.new in after[k].observations &&
        (args.old == args.new || !(args.old in after[k].observations)))

  create_relations:
    kind: create
    keys: &relations >-
      args.relations.map(r, {"from": r.from, "relationType": r.relationType, "to": r.to,
        "key": escape(r.from, " -[") + " -[" + escape(r.relationType, "]->") + "]-> " + r.to})
    lookup: &relation
      name: relation
      tool: open_nodes
      arguments: '{"names": named.from + without(named.to, named.from)}'
      records: data.relations
      by: [from, relationType, to]
      content: >-
        {?"from": record.?from, ?"to": record.?to, ?"relationType": record.?relationType}
      # The server stores a relation whose ends are no entities, and `open_nodes` then hides it.
      complete: without(named.from + named.to, data.entities.map(e, e.name)) == []
      whole: *graph
      errors: *damaged
      restore:
        - when: now != null && now != wanted
          tool: delete_relations
          arguments: >-
            {"relations": [{"from": now.from, "to": now.to, "relationType": now.relationType}]}
        - when: wanted != null && now != wanted
          tool: create_relations
          arguments: >-
            {"relations": ([wanted] + wanted.?duplicates.orValue([])).map(r,
              {"from": r.from, "to": r.to, "relationType": r.relationType})}
    merge: {batch: relations}
    combine: {batch: relations, by: [from, relationType, to]}
    expect: size(after) == size(args.relations)

  delete_relations:
    kind: correct
    keys: *relations
    lookup: *relation
    combine: {batch: relations, says: '"Relations deleted successfully"'}
    expect: size(after) == 0

  delete_entities:
    kind: correct
    keys: 'args.entityNames.map(n, {"key": escape(n, " -["), "name": n})'
    cascades: true
    takes:
      lookup: *relation
      records: data.relations
      linked: [from, to]
      # A relation that lacks a field goes too, under a key with "?" in that field's place.
      target: >-
        cel.bind(r, ["from", "relationType", "to"].map(f, dyn(record[?f].orValue(null))),
          cel.bind(p, r.map(each, type(each) == string ? each : "?"),
            {"from": r[0], "relationType": r[1], "to": r[2],
              "key": escape(p[0], " -[") + " -[" + escape(p[1], "]->") + "]-> " + p[2]}))
    combine: {batch: entityNames, says: '"Entities deleted successfully"'}
    expect: args.entityNames.all(n, !(escape(n, " -[") in after))

scan:
  pages:
    - tool: read_graph
      items: &records
        - records: data.entities
          when: type(record.?name.orValue(null)) == string
          target: '{"key": escape(record.name, " -["), "name": record.name}'
          content: record
        - lookup: relation
          records: data.relations
          when: '[record.?from, record.?relationType, record.?to].all(p, type(p.orValue(null)) == string)'
          target: >-
            cel.bind(r, record, {"from": r.from, "relationType": r.relationType, "to": r.to,
              "key": escape(r.from, " -[") + " -[" + escape(r.relationType, "]->") + "]-> " + r.to})
          content: '{"from": record.from, "to": record.to, "relationType": record.relationType}'
    - resource: memory://knowledge-graph
      items: *records
  # A relative path starts at the server's own script.
  watch: '[env.?MEMORY_FILE_PATH.orValue("")].filter(p, p.startsWith("/"))'

unfit:
  - when: >-
      server.name == "memory-server" && server.version == "1.0.0" &&
      !has(tools.open_nodes.outputSchema)
    because: >-
      release 0.6.2 ignores MEMORY_FILE_PATH, and keeps every store's memory in one file inside
      its own package; run release 2025.4.25 or later

probe:
  create:
    tool: create_entities
    arguments: '{"entities": [{"name": name, "entityType": "probe", "observations": [value]}]}'
  read:
    tool: open_nodes
    arguments: '{"names": [name]}'
    value: data.entities[0].observations.join(" ")
  correct:  # No tool replaces an observation, so agents delete the old one and add the new.
    - tool: delete_observations
      arguments: >-
        {"deletions": [{"entityName": name,
          "observations": data.entities[0].observations.filter(o, o != value)}]}
    - &add
      tool: add_observations
      arguments: '{"observations": [{"entityName": name, "contents": [value]}]}'
  append: *add
  remove: {tool: delete_entities, arguments: '{"entityNames": [name]}'}
