# npm mcp-memory-libsql: a knowledge graph in a libSQL database.
# An entity's key is its name. A relation is an item of its own: "from -[type]-> to".

# It has one connection, on which overlapping transactions fail.
isolation: serial

# No tool reads by name, so this searches. A full page of 50 does not prove a name absent.
lookup:
  tool: search_nodes
  arguments: '{"query": key, "limit": 50}'
  absent: size(data.entities) < 50 && !data.entities.exists(e, e.name == key)
  content: data.entities.filter(e, e.name == key)[0]

tools:
  read_graph: &read
    kind: read
    items: >-
      data.entities.map(e, {"key": e.name, "content": e}) +
      data.relations.map(r, {"key": r.from + " -[" + r.relationType + "]-> " + r.to, "content": r})
  search_nodes: *read

  # It replaces all observations of a name that exists. It also trims and cuts names, so one that
  # it would change could replace an entity that was never looked up.
  create_entities:
    when: >-
      args.entities.all(e, size(e.name) <= 128 && e.name == e.name.trim() &&
        e.name.matches(r"^[\pL\pM\pN\pP\pS ]+$"))
    kind: upsert
    keys: args.entities.map(e, e.name)
    expect: >-
      args.entities.all(e, e.name in after && after[e.name].entityType == e.entityType.trim() &&
        after[e.name].observations == e.observations.map(o, o.trim()))

  delete_entity:
    kind: correct
    cascades: true  # its relations go with it
    keys: '[args.name]'
    expect: size(after) == 0

  # The server would store a relation twice.
  create_relations:
    kind: create
    keys: >-
      args.relations.map(r, {"key": r.source + " -[" + r.type + "]-> " + r.target,
        "relation": {"from": r.source, "to": r.target, "relationType": r.type}})
    lookup: &relation
      tool: search_nodes
      arguments: '{"query": target.relation.from, "limit": 50}'
      absent: >-
        !(target.relation in data.relations) &&
        (size(data.entities) < 50 || data.entities.exists(e, e.name == target.relation.from))
      content: data.relations.filter(r, r == target.relation)[0]
    expect: size(after) == size(args.relations)

  delete_relation:
    kind: correct
    keys: >-
      [{"key": args.source + " -[" + args.type + "]-> " + args.target,
        "relation": {"from": args.source, "to": args.target, "relationType": args.type}}]
    lookup: *relation
    expect: size(after) == 0

probe:
  create: &write
    tool: create_entities
    arguments: '{"entities": [{"name": name, "entityType": "probe", "observations": [value]}]}'
  read: {tool: search_nodes, arguments: '{"query": name}', value: text}
  correct: *write
  remove: {tool: delete_entity, arguments: '{"name": name}'}
