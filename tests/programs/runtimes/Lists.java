import java.util.ArrayList;
import java.util.stream.IntStream;

// Threads, garbage, compiled code, a signal that the JVM turns into an exception, and a child.
public class Lists {
  public static void main(String[] arguments) throws Exception {
    System.out.println(IntStream.range(0, 400).parallel().mapToLong(Lists::fill).sum());
    try {
      System.out.println(((String) null).length());
    } catch (NullPointerException expected) {
      System.out.println("caught");
    }
    System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
  }

  static long fill(int seed) {
    var list = new ArrayList<long[]>();
    for (int i = 0; i < 2000; ++i) list.add(new long[(seed + i) % 64]);
    return list.stream().mapToLong(array -> array.length).sum();
  }
}
