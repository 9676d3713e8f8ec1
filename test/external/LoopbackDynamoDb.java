import com.amazonaws.services.dynamodbv2.local.main.ServerRunner;
import java.lang.reflect.Field;
import org.eclipse.jetty.server.Connector;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;

/** Starts DynamoDB Local on loopback only. It has no option for that, and would listen everywhere. */
public class LoopbackDynamoDb {
  public static void main(String[] args) throws Exception {
    var dynamoDb = ServerRunner.createServerFromCommandLineArgs(args);
    Field jetty = dynamoDb.getClass().getDeclaredField("server");
    jetty.setAccessible(true);
    for (Connector connector : ((Server) jetty.get(dynamoDb)).getConnectors()) {
      ((ServerConnector) connector).setHost("127.0.0.1");
    }
    dynamoDb.start();
  }
}
