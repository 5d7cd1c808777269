<beans xmlns="http://www.springframework.org/schema/beans">
  {{if .Postgres}}
  <!-- The pool keeps a connection, with its prepared statements, for each of a benchmark's clients. -->
  <bean id="database" class="org.apache.commons.dbcp.BasicDataSource" destroy-method="close">
    <property name="driverClassName" value="org.postgresql.Driver"/>
    <property name="url" value="{{html .JDBC}}"/>
    <property name="username" value="{{html .DatabaseUser}}"/>
    <property name="password" value="{{html .DatabasePassword}}"/>
    <property name="maxActive" value="200"/>
    <property name="maxIdle" value="200"/>
    <property name="poolPreparedStatements" value="true"/>
  </bean>
  {{end}}
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="data"
          useJmx="false" schedulerSupport="{{.Scheduler}}">
    {{with .Policies}}
    <destinationPolicy><policyMap><policyEntries>{{.}}</policyEntries></policyMap></destinationPolicy>
    {{end}}
    <persistenceAdapter>
      {{if .Postgres}}
      <!-- A lone broker needs no lock, whose open transaction would stop vacuuming. -->
      <jdbcPersistenceAdapter dataSource="#database" useLock="false"/>
      {{else}}
      <kahaDB directory="data/kahadb" journalDiskSyncStrategy="always"
              {{if .StoreBeforeDispatch}}preallocationStrategy="zeros"{{end}}
              concurrentStoreAndDispatchQueues="{{not .StoreBeforeDispatch}}"/>
      {{end}}
    </persistenceAdapter>
    {{if .Password}}
    <plugins>
      <simpleAuthenticationPlugin>
        <users><authenticationUser username="{{.Login}}" password="{{html .Password}}" groups="users"/></users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry queue="shop.>" read="users" write="users" admin="users"/>
        <authorizationEntry topic=">" read="users" write="users" admin="users"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    {{end}}
    <transportConnectors>
      <transportConnector name="stomp" uri="stomp://{{.Address}}?transport.tcpNoDelay=true{{with .MaxBody}}&amp;wireFormat.maxDataLength={{.}}{{end}}"/>
    </transportConnectors>
  </broker>
</beans>
