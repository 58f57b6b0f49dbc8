# npm @modelcontextprotocol/server-memory: a knowledge graph in one file.
# An entity's key is its name. A relation is an item of its own: "from -[type]-> to".

# Every call rewrites the whole file, so writes to different entities collide too.
isolation: serial

lookup:
  tool: open_nodes
  arguments: '{"names": [key]}'
  absent: size(data.entities) == 0
  content: data.entities[0]

tools:
  read_graph: &read
    kind: read
    items: >-
      data.entities.map(e, {"key": e.name, "content": e}) +
      data.relations.map(r, {"key": r.from + " -[" + r.relationType + "]-> " + r.to, "content": r})
  search_nodes: *read
  open_nodes: *read

  # The server ignores a name that exists, and still reports success.
  create_entities:
    kind: create
    keys: args.entities.map(e, e.name)
    expect: >-
      args.entities.all(e, e.name in after && after[e.name].entityType == e.entityType &&
        after[e.name].observations == e.observations)

  add_observations:
    kind: append
    keys: args.observations.map(o, o.entityName)
    expect: >-
      args.observations.all(o, o.entityName in after &&
        o.contents.all(c, c in after[o.entityName].observations))

  delete_observations:
    kind: correct
    keys: args.deletions.map(d, d.entityName)
    expect: >-
      args.deletions.all(d, d.observations.all(o, !(o in after[d.entityName].observations)))

  delete_entities:
    kind: correct
    cascades: true  # their relations go with them
    keys: args.entityNames
    expect: size(after) == 0

  create_relations:
    kind: create
    keys: &relations >-
      args.relations.map(r, {"key": r.from + " -[" + r.relationType + "]-> " + r.to,
        "relation": {"from": r.from, "to": r.to, "relationType": r.relationType}})
    lookup: &relation
      tool: open_nodes
      arguments: '{"names": [target.relation.from]}'
      absent: '!(target.relation in data.relations)'
      content: target.relation
    expect: size(after) == size(args.relations)

  delete_relations:
    kind: correct
    keys: *relations
    lookup: *relation
    expect: size(after) == 0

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
