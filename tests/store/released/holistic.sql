BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE holds (
	id VARCHAR(36) NOT NULL, 
	pattern VARCHAR(36) NOT NULL, 
	token VARCHAR(64) NOT NULL, 
	role VARCHAR(255) NOT NULL, 
	nth INTEGER NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	host VARCHAR(255) NOT NULL, 
	is_held BOOLEAN NOT NULL, 
	server VARCHAR(36), 
	terms JSON NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (token)
);
INSERT INTO "holds" VALUES('fdfd975c-1544-4443-a3b9-d661c38d601a','cf2fdde8-8fda-4ee4-ba4b-632ed1065937','f1241139ea4976fea2b9ac27250b4eb0.0','web',0,'web-0','r1-h2',1,NULL,'{"node": "2802d7c5-4585-5213-923b-92ac523f5bb4", "request": {"allocations": {"2802d7c5-4585-5213-923b-92ac523f5bb4": {"resources": {"DISK_GB": 10, "MEMORY_MB": 2048, "VCPU": 1}}}, "mappings": {"": ["2802d7c5-4585-5213-923b-92ac523f5bb4"]}}, "flavor": "small", "charge": {"instances": 1, "cores": 1, "ram": 2048}, "group": null, "segments": [], "volumes": [], "pins": []}');
INSERT INTO "holds" VALUES('7b21cb5f-f119-44f8-9c78-45486a5ebc4a','cf2fdde8-8fda-4ee4-ba4b-632ed1065937','f1241139ea4976fea2b9ac27250b4eb0.1','web',1,'web-1','r1-h1',1,NULL,'{"node": "c97a7054-93cd-5875-a620-7a8e68b6c642", "request": {"allocations": {"c97a7054-93cd-5875-a620-7a8e68b6c642": {"resources": {"DISK_GB": 10, "MEMORY_MB": 2048, "VCPU": 1}}}, "mappings": {"": ["c97a7054-93cd-5875-a620-7a8e68b6c642"]}}, "flavor": "small", "charge": {"instances": 1, "cores": 1, "ram": 2048}, "group": null, "segments": [], "volumes": [], "pins": []}');
INSERT INTO "holds" VALUES('b4ef5dc9-ebe0-4b3f-9b2f-a05cbe60a2d4','cf2fdde8-8fda-4ee4-ba4b-632ed1065937','2b9b25f4ebbec3f3d5b69d46c90a2220.0','db',0,'db','r3-h1',1,NULL,'{"node": "5b6454c0-f8f9-54a3-851a-ad1511b234d7", "request": {"allocations": {"5b6454c0-f8f9-54a3-851a-ad1511b234d7": {"resources": {"DISK_GB": 10, "MEMORY_MB": 2048, "VCPU": 1}}}, "mappings": {"": ["5b6454c0-f8f9-54a3-851a-ad1511b234d7"]}}, "flavor": "small", "charge": {"instances": 1, "cores": 1, "ram": 2048}, "group": null, "segments": [], "volumes": [], "pins": []}');
INSERT INTO "holds" VALUES('34870dc4-7159-4959-b683-80959fd3b247','9768c9ce-f8ff-4abf-82a5-05bdae384ad2','52a06217ff4c91bc12df657fd0400d46.0','a',0,'a','r1-h2',0,'9250a633-b25b-4a25-b39b-60fde940b2fd','{"node": "2802d7c5-4585-5213-923b-92ac523f5bb4", "request": {"allocations": {"2802d7c5-4585-5213-923b-92ac523f5bb4": {"resources": {"DISK_GB": 10, "MEMORY_MB": 2048, "VCPU": 1}}}, "mappings": {"": ["2802d7c5-4585-5213-923b-92ac523f5bb4"]}}, "flavor": "small", "charge": {"instances": 1, "cores": 1, "ram": 2048}, "group": null, "segments": [], "volumes": [], "pins": []}');
INSERT INTO "holds" VALUES('3f4cac62-c57f-4813-b0ec-c138a754dc5a','9768c9ce-f8ff-4abf-82a5-05bdae384ad2','b96a163a8ca6079689ea00fffbe98566.0','b',0,'b','r1-h1',1,NULL,'{"node": "c97a7054-93cd-5875-a620-7a8e68b6c642", "request": {"allocations": {"c97a7054-93cd-5875-a620-7a8e68b6c642": {"resources": {"DISK_GB": 10, "MEMORY_MB": 2048, "VCPU": 1}}}, "mappings": {"": ["c97a7054-93cd-5875-a620-7a8e68b6c642"]}}, "flavor": "small", "charge": {"instances": 1, "cores": 1, "ram": 2048}, "group": null, "segments": [], "volumes": [], "pins": []}');
CREATE TABLE members (
	server VARCHAR(36) NOT NULL, 
	hold VARCHAR(36) NOT NULL, 
	pattern VARCHAR(36) NOT NULL, 
	is_settled BOOLEAN NOT NULL, 
	PRIMARY KEY (server)
);
INSERT INTO "members" VALUES('9250a633-b25b-4a25-b39b-60fde940b2fd','34870dc4-7159-4959-b683-80959fd3b247','9768c9ce-f8ff-4abf-82a5-05bdae384ad2',1);
CREATE TABLE patterns (
	id VARCHAR(36) NOT NULL, 
	project VARCHAR(255) NOT NULL, 
	user VARCHAR(255) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	created BIGINT NOT NULL, 
	changed BIGINT NOT NULL, 
	expires BIGINT NOT NULL, 
	tended BIGINT, 
	"plan" JSON NOT NULL, 
	stack JSON NOT NULL, 
	template TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "patterns" VALUES('cf2fdde8-8fda-4ee4-ba4b-632ed1065937','ff0b291e4cfc485f8023c339d7172005','ef17fe6110804eeba91b3d45bb0b519c','shop','HELD',1798541120,1798541120,3798541120,1798541124,'{"parameters": {}, "ties": [["rack", false, ["web", "db"]]], "links": [["web", "db", 100.0]], "traffic": {"zone": 0.0, "rack": 100.0, "power": 100.0, "failure_domain": 100.0, "host": 100.0}, "volumes": [], "components": {"c": 1}}','{}','heat_template_version: ''2021-04-16''
description: The pattern shop
resources:
  server.web.0:
    type: OS::Nova::Server
    properties:
      name: shop-web-0
      flavor: small
      image: blank
      networks:
      - allocate_network: auto
      scheduler_hints:
        holistic:hold: f1241139ea4976fea2b9ac27250b4eb0.0
      user_data_format: RAW
  server.web.1:
    type: OS::Nova::Server
    properties:
      name: shop-web-1
      flavor: small
      image: blank
      networks:
      - allocate_network: auto
      scheduler_hints:
        holistic:hold: f1241139ea4976fea2b9ac27250b4eb0.1
      user_data_format: RAW
  server.db.0:
    type: OS::Nova::Server
    properties:
      name: shop-db
      flavor: small
      image: blank
      networks:
      - allocate_network: auto
      scheduler_hints:
        holistic:hold: 2b9b25f4ebbec3f3d5b69d46c90a2220.0
      user_data_format: SOFTWARE_CONFIG
      software_config_transport: POLL_SERVER_HEAT
  config.c:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: "#!/bin/sh\nset -e\ncat >\"$0.run\" <<''END_4e19df3f2277c55f51ed9321''\n#!/bin/sh\nset -e\necho ''gr\xFC\xDF \U0001F642''\nEND_4e19df3f2277c55f51ed9321\nchmod 700 \"$0.run\"\n\"$0.run\"\n"
  component.c.0:
    type: OS::Heat::SoftwareDeployment
    properties:
      name: c
      config:
        get_resource: config.c
      server:
        get_resource: server.db.0
      signal_transport: HEAT_SIGNAL
outputs: {}
');
INSERT INTO "patterns" VALUES('9768c9ce-f8ff-4abf-82a5-05bdae384ad2','ff0b291e4cfc485f8023c339d7172005','ef17fe6110804eeba91b3d45bb0b519c','begun','HELD',1798541120,1798541120,3798541120,1798541124,'{"parameters": {}, "ties": [], "links": [], "traffic": {"zone": 0.0, "rack": 0.0, "power": 0.0, "failure_domain": 0.0, "host": 0.0}, "volumes": [], "components": {}}','{}','heat_template_version: ''2021-04-16''
description: The pattern begun
resources:
  server.a.0:
    type: OS::Nova::Server
    properties:
      name: begun-a
      flavor: small
      image: blank
      networks:
      - allocate_network: auto
      scheduler_hints:
        holistic:hold: 52a06217ff4c91bc12df657fd0400d46.0
      user_data_format: RAW
  server.b.0:
    type: OS::Nova::Server
    properties:
      name: begun-b
      flavor: small
      image: blank
      networks:
      - allocate_network: auto
      scheduler_hints:
        holistic:hold: b96a163a8ca6079689ea00fffbe98566.0
      user_data_format: RAW
outputs: {}
');
CREATE INDEX ix_patterns_project ON patterns (project);
CREATE INDEX ix_patterns_tended ON patterns (tended);
CREATE INDEX ix_holds_pattern ON holds (pattern);
CREATE INDEX ix_members_pattern ON members (pattern);
CREATE INDEX ix_members_is_settled ON members (is_settled);
COMMIT;
