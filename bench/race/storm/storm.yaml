# All else is Storm's default.
storm.local.hostname: localhost
storm.zookeeper.port: 2181
