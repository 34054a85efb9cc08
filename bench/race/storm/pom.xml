<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>gale</groupId>
  <artifactId>race-storm</artifactId>
  <version>1</version>
  <properties><storm>2.8.3</storm></properties>
  <dependencies>
    <dependency><groupId>org.apache.storm</groupId><artifactId>storm-server</artifactId><version>${storm}</version></dependency>
    <dependency>
      <groupId>org.apache.storm</groupId><artifactId>storm-core</artifactId><version>${storm}</version>
      <!-- No job here uses these, and some of what they need is not on Maven Central. -->
      <exclusions>
        <exclusion><groupId>org.apache.storm</groupId><artifactId>storm-clojure</artifactId></exclusion>
        <exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
