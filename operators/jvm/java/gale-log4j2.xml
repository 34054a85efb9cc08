<?xml version="1.0" encoding="UTF-8"?>
<!-- Gale reads each line's level and thread. A task's thread has the task's name. -->
<Configuration status="error" shutdownHook="disable">
  <Appenders>
    <Console name="stderr" target="SYSTEM_ERR">
      <PatternLayout pattern="%p [%t] %c{1}: %m%n" charset="UTF-8"/>
    </Console>
  </Appenders>
  <Loggers>
    <Root level="info"><AppenderRef ref="stderr"/></Root>
    <!-- StormSubmitter would log the whole configuration, with any secrets in it. -->
    <Logger name="org.apache.storm.StormSubmitter" level="off"/>
    <!-- A ShellBolt reports its death to Gale as well, and says this even when it is only closed. -->
    <Logger name="org.apache.storm.task.ShellBolt" level="info">
      <RegexFilter regex="(?s)Halting process.*" onMatch="DENY" onMismatch="NEUTRAL"/>
    </Logger>
    <Logger name="org.apache.storm.dependency" level="warn"/>
    <Logger name="org.apache.storm.metrics2" level="warn"/>
    <Logger name="org.apache.storm.security" level="warn"/>
    <Logger name="org.apache.storm.shade" level="warn"/>
    <Logger name="org.apache.storm.utils" level="warn"/>
    <Logger name="org.apache.storm.validation" level="error"/>
    <Logger name="org.apache.kafka" level="warn"/>
  </Loggers>
</Configuration>
