import java.nio.charset.StandardCharsets;
import java.util.Scanner;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryOneTime;

/** Answers each path on its input with that node's data. */
public class Reader {
    public static void main(String[] args) throws Exception {
        try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
            client.start();
            for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
                System.out.println(new String(client.getData().forPath(in.nextLine()), StandardCharsets.UTF_8));
            }
        }
    }
}
