<configuration>
  <appenders>
    <File name="file" fileName="${sys:storm.log.dir}/${sys:logfile.name}">
      <PatternLayout pattern="%d %c{1} [%p] %msg%n"/>
    </File>
  </appenders>
  <loggers><root level="info"><appender-ref ref="file"/></root></loggers>
</configuration>
