# Expressions by template version. Heat's own engine must give each the same value.
parameters:
  text: {type: string, default: 5}
  number: {type: number, default: "2.50"}
  flag: {type: boolean, default: "t"}
  list: {type: comma_delimited_list, default: "a, b,,c"}
  numbers: {type: comma_delimited_list, default: [1, 2]}
  empty: {type: comma_delimited_list, default: ""}
  map: {type: json, default: '{"a": [1, {"b": null}], "c": "d"}'}
"2021-04-16":
  - [{get_param: text}, {get_param: number}, {get_param: flag}, {get_param: empty}]
  - [{get_param: list}, {get_param: numbers}, {get_param: [list, "1"]}, {get_param: [list, 9]}]
  - [{get_param: [map, a, 1, b]}, {get_param: [map, x, y]}, {get_param: [map, c, 0]}]
  - {get_file: note.txt}
  - {list_join: [", ", [a, null, {k: [1]}], null, {get_param: list}]}
  - {str_replace: {template: "$a $ab $b", params: {$a: $b, $ab: 1.5, $b: {z: 1, y: 2}}}}
  - {str_replace: {template: "x-y", params: {x: null, y: true, z: 1}}}
  - {str_replace_strict: {template: aa, params: {a: b}}}
  - {str_replace_vstrict: {template: ab, params: {a: [1]}}}
  - [{str_split: [",", "a,b"]}, {str_split: [",", "a,b", "1"]}, {str_split: [",", null]}]
  - {map_merge: [{a: 1, b: 1}, null, {b: {c: 2}}]}
  - {map_replace: [{a: x, b: [x], c: 1}, {keys: {a: z}, values: {x: y, z: 2}}]}
  - {repeat: {for_each: {"%a": [p, q], "%b": [r, s]}, template: {"k%a": ["%a%b", 1]}}}
  - {repeat: {for_each: {"%a": [p, q], "%b": [r, s]}, template: "%a%b", permutations: false}}
  - [{repeat: {for_each: {"%k": {get_param: map}}, template: "%k"}}, {repeat: {for_each: {x: null}, template: x}}]
  - [{list_concat: [[1], null, [1, [2]]]}, {list_concat_unique: [[1, {a: 1}], [{a: 1}, 2, 1]]}]
  - [{filter: [[1, null], [1, 2, null]]}, {filter: [[], [1]]}, {filter: [[1], null]}]
  - [{contains: [a, [a]]}, {contains: [b, [a]]}, {contains: [a, cat]}]
  - {digest: [sha256, text]}
  - {make_url: {scheme: https, username: "a@", password: "p/", host: "::1", port: 80, path: a b, query: {q: "/ &"}, fragment: "f g"}}
  - {make_url: {host: example.org, username: me}}
  - [{if: [true, a]}, {if: [false, b]}, {k: {if: [{not: true}, c]}}, {if: [{equals: [1, "1"]}, d, e]}]
  - [{get_attr: [value, value, a, 0]}, {get_attr: [value, value, a, "0"]}, {get_attr: [none, x]}]
  - [{get_attr: [nested, text]}, {get_attr: [nested, list]}, {get_attr: [nested, map]}]
  - [{get_attr: [nested, facade]}, {get_attr: [nested, hidden]}, {get_attr: [nested, "null"]}]
  - [{get_attr: [group, value]}, {get_attr: [group, attributes, value]}, {get_attr: [group, resource.1.value]}]
"2013-05-23":
  - [{Ref: text}, {"Fn::Base64": a}, {"Fn::Split": [",", "a,b"]}, {"Fn::Join": ["-", [a, b]]}]
  - [{"Fn::Select": ["1", [a, b]]}, {"Fn::Select": [k, '{"k": 1}']}, {"Fn::Select": [5, [a]]}]
  - {"Fn::Replace": [{a: 1}, banana]}
  - [{repeat: 1}, {if: [a, b, c]}, {map_merge: []}]
resources:
  value: {type: OS::Heat::Value, properties: {value: {a: [x]}}}
  none: {type: OS::Heat::None}
  group:
    type: OS::Heat::ResourceGroup
    properties: {count: 2, resource_def: {type: OS::Heat::Value, properties: {value: v%index%}}}
  nested:
    type: nested.yaml
    metadata: {m: 1}
    properties: {text: true, list: ["a,b", null], map: [1], "null": null}
files:
  note.txt: a note
  nested.yaml:
    heat_template_version: rocky
    parameters:
      text: {type: string}
      list: {type: comma_delimited_list}
      map: {type: json}
      "null": {type: string, default: unused}
    outputs:
      text: {value: {get_param: text}}
      list: {value: {get_param: list}}
      map: {value: {get_param: map}}
      "null": {value: {get_param: "null"}}
      facade: {value: {resource_facade: metadata}}
      hidden: {value: 1, condition: false}
